"""Loads a transformers model and its tokenizer from a name, a folder or a LoRA adapter, and hashes them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import find_adapter_config_file

from vestige.errors import InputError, ModelError
from vestige.runs import distributed
from vestige.runs.settings import LocalSettings


def load_network(name: str, settings: LocalSettings) -> tuple[Any, Any]:
    """The network, with any adapter merged in, and its tokenizer."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = _device(settings.device)
    # Half precision is several times slower than float32 on most CPUs.
    dtype = (
        "float32"
        if settings.dtype == "mixed" or (settings.dtype == "auto" and device.type == "cpu")
        else settings.dtype
    )
    try:
        adapter = find_adapter_config_file(name)
        base = name if adapter is None else json.loads(Path(adapter).read_text("utf-8"))["base_model_name_or_path"]
        network, report = AutoModelForCausalLM.from_pretrained(
            base,
            # A small update would be rounded away by merging it into half precision.
            dtype="float32" if adapter else dtype,
            trust_remote_code=settings.trust_remote_code,
            output_loading_info=True,
        )
        network = _with_adapter(network, name) if adapter else network
        own_tokenizer = adapter is None or (Path(adapter).parent / "tokenizer_config.json").exists()
        tokenizer = load_tokenizer(name if own_tokenizer else base, settings)
        network = network.to(device).eval()
    except (InputError, ModelError):
        raise
    except Exception as error:  # The hub, safetensors, peft and torch each raise their own kinds.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if not Path(name).exists() and isinstance(error, OSError | ValueError):
            raise InputError(f"{name}: no such folder, and no model of that name could be fetched ({cause})") from error
        raise ModelError(f"{name}: cannot load the model ({cause})") from error
    if absent := sorted(report["missing_keys"]):
        raise ModelError(f"{name}: {len(absent)} weights are missing, such as {absent[0]}; they would be random")
    if unused := sorted(key for key in report["unexpected_keys"] if "lora_" in key):
        raise _unfit(name, f"{len(unused)} of its weights match no module, such as {unused[0]}")
    return network, tokenizer


def _with_adapter(network: Any, name: str) -> Any:
    from peft import PeftModel

    # Only `load_adapter` tells which keys matched.
    adapted = PeftModel.from_pretrained(network, name, strict_adapter_check="ignore")
    report = adapted.load_adapter(name, adapted.active_adapter, strict_adapter_check="ignore")
    if unused := sorted(report.unexpected_keys):
        raise _unfit(name, f"{len(unused)} of its weights match no module, such as {unused[0]}")
    if absent := sorted(report.missing_keys):
        raise _unfit(name, f"it lacks {len(absent)} weights that its config names, such as {absent[0]}")
    return adapted.merge_and_unload()


def _unfit(name: str, problem: str) -> ModelError:
    return ModelError(f"{name}: the adapter does not fit its base model, which would be used without it: {problem}")


def load_tokenizer(name: str, settings: LocalSettings) -> Any:
    advice = "Save it in the model's folder or, in Python, pass (model, tokenizer)."
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=settings.trust_remote_code)
    except (OSError, ValueError) as error:
        raise InputError(f"no tokenizer was found for '{name}'. {advice}") from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"no tokenizer was found for '{name}'. {advice}")
    return tokenizer


def content_hash(network: Any, tokenizer: Any) -> str:
    """A hash of all that decides the answers: weights, adapters, precision, architecture, vocabulary, template."""
    described = {
        name: value
        for name, value in network.config.to_dict().items()
        if not name.startswith("_") and name not in ("transformers_version", "architectures", "use_cache")
    }
    adapters = [
        (module.active_adapters, module.disable_adapters, module.scaling)
        for module in network.modules()
        if hasattr(module, "lora_A")
    ]
    vocabulary = sorted(tokenizer.get_vocab().items())
    parts = [described, adapters, vocabulary, tokenizer.chat_template, tokenizer("a b")["input_ids"]]
    summed = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode())
    for name, tensor in sorted(network.state_dict().items()):
        summed.update(f"{name} {tensor.dtype}".encode())
        summed.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return summed.hexdigest()


def _device(name: str) -> torch.device:
    if name == "auto":
        return (
            distributed.device() or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        )
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"local.device: '{name}' cannot be used here ({str(error).splitlines()[0]})") from error
