"""Rounds a network's weights as a quantiser does. They are held as floats again, so that the result runs anywhere."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from vestige.errors import ModelError
from vestige.models.local.cpu import return_freed_memory
from vestige.models.local.four_bits import has_bitsandbytes
from vestige.models.local.memory import A_PIECE
from vestige.models.local.networks import layers_of

_GROUP = 32


def rounded(weight: torch.Tensor, bits: int) -> torch.Tensor:
    """Each run of 32 inputs is rounded to the nearest of 2^bits levels between its least and greatest weight."""
    padding = -weight.shape[1] % _GROUP
    whole = torch.cat([weight, weight[:, -1:].expand(-1, padding)], 1) if padding else weight
    # Turned, it is quick whether the matrix is stored by rows or by columns.
    groups = whole.T.float().unflatten(0, (-1, _GROUP))
    least = groups.amin(1, keepdim=True)
    gap = ((groups.amax(1, keepdim=True) - least) / (2**bits - 1)).clamp(min=1e-12)
    levels: torch.Tensor = (groups - least).div_(gap).round_().mul_(gap).add_(least)
    return levels.flatten(0, 1).T[:, : weight.shape[1]].to(weight.dtype)


def in_nf4(weight: torch.Tensor) -> torch.Tensor:
    has_bitsandbytes()
    from bitsandbytes.functional import dequantize_4bit, quantize_4bit

    levels: torch.Tensor = dequantize_4bit(*quantize_4bit(weight.contiguous(), quant_type="nf4"))
    return levels.reshape(weight.shape)


class Matrix:
    """A weight with a row for each output."""

    def __init__(self, module: torch.nn.Module, weight: torch.nn.Parameter) -> None:
        self._weight, self._is_turned = weight, isinstance(module, Conv1D)

    @property
    def rows(self) -> torch.Tensor:
        return (self._weight.data.T if self._is_turned else self._weight.data).flatten(0, -2)

    def replace(self, source: Any, change: Callable[[Any], torch.Tensor]) -> None:
        """With what `change` makes of the source, which has a row for each of these. It goes a few rows at a time."""
        old = self._weight.data
        new = torch.empty_like(old) if old.dim() == 2 else old.new_empty(old.shape)
        rows = (new.T if self._is_turned else new).flatten(0, -2)
        step = max(64, A_PIECE // rows.shape[1] // 64 * 64)
        for start in range(0, len(rows), step):
            rows[start : start + step] = change(source[start : start + step])
        self._weight.data = new


def matrices(network: Any) -> Iterator[tuple[int, str, Matrix]]:
    """Those of the language model's layers, each with its layer and its name there."""
    for at, layer in enumerate(layers_of(network)):
        for name, module in layer.named_modules():
            for own, weight in module.named_parameters(recurse=False):
                if weight.dim() >= 2:
                    yield at, name if own == "weight" else f"{name}.{own}", Matrix(module, weight)


def quantise(network: Any, rounding: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Embeddings and norms are left as they are."""
    for *_, matrix in matrices(network):
        matrix.replace(matrix.rows, rounding)
    return_freed_memory()
    return network


def through_llama_cpp(network: Any, kind: str) -> Any:
    """llama-quantize picks each matrix's type by its role and depth. So the file has those, and no tokenizer."""
    import gguf

    named = _with_gguf_names(network)
    with TemporaryDirectory() as folder:
        whole, small = Path(folder, "whole.gguf"), Path(folder, "small.gguf")
        _write_gguf(network, named, whole)
        done = subprocess.run(["llama-quantize", whole, small, kind], capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = [line for line in done.stderr.splitlines() if "error" in line or "failed" in line]
            raise ModelError(f"llama-quantize failed: {(said or [str(done.returncode)])[0]}")
        whole.unlink()
        for tensor in gguf.GGUFReader(small).tensors:
            named[tensor.name].replace(tensor.data, partial(_dequantised, tensor.tensor_type))
    return_freed_memory()
    return network


def _dequantised(kind: Any, rows: Any) -> torch.Tensor:
    import gguf

    return torch.tensor(gguf.dequantize(rows, kind))


def _with_gguf_names(network: Any) -> dict[str, Matrix]:
    import gguf

    tables = {"token_embd": network.get_input_embeddings(), "output": network.get_output_embeddings()}
    if tables["output"].weight is tables["token_embd"].weight:
        del tables["output"]
    named = {name: Matrix(module, module.weight) for name, module in tables.items()}
    roles = {
        source.partition("{bid}.")[2]: gguf.TENSOR_NAMES[role]
        for role, sources in reversed(gguf.TensorNameMap.block_mappings_cfg.items())
        for source in sources
        if gguf.TENSOR_NAMES.get(role, "").startswith("blk.")
    }
    for at, name, matrix in matrices(network):
        known = roles.get(name, "").format(bid=at)
        named[known if known and known not in named else f"blk.{at}.other{len(named)}"] = matrix
    # llama.cpp leaves small odd ones alone, such as a convolution's.
    return {f"{name}.weight": matrix for name, matrix in named.items() if not matrix.rows.shape[1] % _GROUP}


def _write_gguf(network: Any, named: dict[str, Matrix], path: Path) -> None:
    import gguf
    import numpy as np

    config, writer = network.config.get_text_config(), gguf.GGUFWriter(path, "llama")
    heads = getattr(config, "num_attention_heads", 1)
    writer.add_block_count(len(layers_of(network)))
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(heads)
    writer.add_head_count_kv(getattr(config, "num_key_value_heads", None) or heads)
    # These are required, and change no weight.
    writer.add_context_length(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(config.vocab_size)
    for name, matrix in named.items():
        writer.add_tensor_info(name, matrix.rows.shape, np.dtype("float32"), 4 * matrix.rows.numel())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for matrix in named.values():
        writer.write_tensor_data(matrix.rows.float().cpu().contiguous().numpy())
    writer.close()
