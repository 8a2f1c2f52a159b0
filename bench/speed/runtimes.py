"""Other runtimes, each given what Vestige gives itself: a prefix tree of many sequences on one float32 cache."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Protocol

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM

from bench.shared import SMALL
from tests.servers.convert import write_gguf

CHUNK, MOST_SEQUENCES, _MOST_TOKENS = 512, 256, 8192
_FOLDER = tempfile.TemporaryDirectory()


class Runtime(Protocol):
    def clear(self) -> None: ...

    def feed(self, tokens: np.ndarray, positions: np.ndarray, owners: np.ndarray, rows: Sequence[int]) -> np.ndarray:
        """Gives the logits after `rows`. `owners` says of each token which sequences it is a part of."""


@cache
def network():
    return AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32).eval()


@cache
class LlamaCpp:
    """Built for the processor, with one cache for all sequences."""

    def __init__(self, flash_attention: bool) -> None:
        import llama_cpp as api

        api._logger.set_verbose(False)
        write_gguf(Path(hf_hub_download(SMALL, "model.safetensors")).parent, path := Path(_FOLDER.name, "model.gguf"))
        given = api.llama_context_default_params()
        given.n_ctx, given.n_batch, given.n_ubatch, given.n_seq_max = _MOST_TOKENS, CHUNK, CHUNK, MOST_SEQUENCES
        given.n_threads = given.n_threads_batch = torch.get_num_threads()
        given.type_k = given.type_v = api.GGML_TYPE_F32
        given.kv_unified, given.flash_attn_type = True, int(flash_attention)
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        path.unlink()
        self._api, self._context = api, api.llama_init_from_model(model, given)
        self._batch = api.llama_batch_init(CHUNK, 0, MOST_SEQUENCES)

    def clear(self) -> None:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), False)

    def feed(self, tokens, positions, owners, rows):
        batch, read = self._batch, set(rows)
        batch.n_tokens = len(tokens)
        for at, own in enumerate(map(np.flatnonzero, owners)):
            batch.token[at], batch.pos[at], batch.logits[at] = int(tokens[at]), int(positions[at]), at in read
            batch.n_seq_id[at] = len(own)
            np.ctypeslib.as_array(batch.seq_id[at], own.shape)[:] = own
        if self._api.llama_decode(self._context, batch):
            raise RuntimeError("llama.cpp refused a batch")
        logits = (self._api.llama_get_logits_ith(self._context, int(at)) for at in rows)
        return np.array([np.ctypeslib.as_array(one, (network().config.vocab_size,)) for one in logits])


class _Exported:
    """Runs the network's ONNX graph, whose inputs are those of `_Step`."""

    def clear(self) -> None:
        self._owners, self._past = None, [one.numpy() for one in _past(0)]

    def feed(self, tokens, positions, owners, rows):
        self._owners = owners if self._owners is None else np.concatenate([self._owners, owners])
        keys = np.arange(len(self._owners))
        sees = self._owners[:, owners.argmax(1)].T & (keys <= keys[-len(tokens) :, None])
        mask = np.where(sees, np.float32(0), np.finfo(np.float32).min)[None, None]
        logits, *self._past = self.run([tokens[None], positions[None], mask, np.array(rows or [0]), *self._past])
        return logits[: len(rows)]

    def run(self, inputs: list[np.ndarray]) -> Sequence[np.ndarray]:
        raise NotImplementedError


@cache
class OnnxRuntime(_Exported):
    def __init__(self) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self._session = onnxruntime.InferenceSession(_graph(), options, ["CPUExecutionProvider"])

    def run(self, inputs):
        return self._session.run(None, dict(zip((one.name for one in self._session.get_inputs()), inputs, strict=True)))


@cache
class OpenVino(_Exported):
    """Left alone, it would multiply in bfloat16 where it can."""

    def __init__(self) -> None:
        import openvino

        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
        self._compiled = openvino.Core().compile_model(_graph(), "CPU", options | {"ENABLE_CPU_PINNING": False})

    def run(self, inputs):
        return self._compiled(inputs).to_tuple()


@cache
def ctranslate2():
    """It takes no tree, and caches one prefix for all."""
    from ctranslate2 import Generator
    from ctranslate2.converters import TransformersConverter

    folder = TransformersConverter(SMALL).convert(str(Path(_FOLDER.name, "ct2")), quantization="float32")
    return Generator(folder, compute_type="float32", intra_threads=torch.get_num_threads())


class _Step(torch.nn.Module):
    """One pass on a cache, with logits only where they are read."""

    def __init__(self) -> None:
        super().__init__()
        self.network = network()

    def forward(self, tokens, positions, mask, rows, *past):
        model, present = self.network.model, []

        def update(keys, values, layer, *_, **__):
            present.extend(torch.cat([past[2 * layer + side], new], 2) for side, new in enumerate((keys, values)))
            return present[-2:]

        states = model.embed_tokens(tokens)
        given = {"position_embeddings": model.rotary_emb(states, positions), "attention_mask": mask}
        for layer in model.layers:
            states = layer(states, cache=SimpleNamespace(update=update), **given)
        return self.network.lm_head(model.norm(states[0, rows])), *present


def _past(length: int) -> list[torch.Tensor]:
    config = network().config
    shape = 1, config.num_key_value_heads, length, config.head_dim
    return [torch.zeros(shape) for _ in range(2 * config.num_hidden_layers)]


@cache
def _graph() -> str:
    path, past, tokens = str(Path(_FOLDER.name, "model.onnx")), _past(2), torch.arange(3)[None]
    axes = {"tokens": {1: "new"}, "positions": {1: "new"}, "mask": {2: "new", 3: "all"}, "rows": {0: "read"}}
    axes |= {f"past{at}": {2: "old"} for at in range(len(past))}
    example = tokens, tokens.clone(), torch.zeros(1, 1, 3, 5), torch.tensor([1, 2]), *past
    torch.onnx.export(_Step().eval(), example, path, input_names=list(axes), dynamic_axes=axes, dynamo=False)
    return path


TAKE_TREES = {
    "llama.cpp": lambda: LlamaCpp(False),
    "llama.cpp, flash attention": lambda: LlamaCpp(True),
    "ONNX Runtime": OnnxRuntime,
    "OpenVINO": OpenVino,
}
