"""Loads a transformers model and its tokenizer from a name, a folder or an adapter, and hashes them."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer, modeling_utils
from transformers.utils import cached_file, find_adapter_config_file

from vestige.errors import InputError, ModelError
from vestige.models.local.cpu import replaced
from vestige.models.local.four_bits import has_bitsandbytes, keep_layout
from vestige.models.local.memory import make_room
from vestige.models.local.networks import repetition_penalty
from vestige.models.sources.local import GGUF_ADVICE
from vestige.runs import distributed
from vestige.runs.settings import LocalSettings

_SPREAD = "balanced"
_WEIGHT_FILES = (".safetensors", ".bin")


class SavedModel:
    """A model or an adapter in a folder or on the hub. Its weights can be loaded any number of times."""

    def __init__(self, name: str, settings: LocalSettings) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.name, self._settings, self._device = name, settings, _device(settings.device)
        if settings.dtype == "nf4" and not has_bitsandbytes():
            raise InputError("local.dtype = \"nf4\" needs bitsandbytes: pip install 'vestige[quantised]'")
        with self._failing():
            adapter = self._adapter = find_adapter_config_file(name)
            self.base = json.loads(Path(adapter).read_text("utf-8"))["base_model_name_or_path"] if adapter else name
            self._config = AutoConfig.from_pretrained(self.base, trust_remote_code=settings.trust_remote_code)
            has_own = adapter is None or self.file("tokenizer_config.json", name)
            self.tokenizer = load_tokenizer(name if has_own else self.base, settings)
            if not self.tokenizer.chat_template and (kept := self.file("chat_template.json", self.base)):
                self.tokenizer.chat_template = json.loads(kept.read_text("utf-8"))["chat_template"]
        if hasattr(self._config, "quantization_config"):
            has_bitsandbytes()
        self.dtype = self._config.dtype or self._config.get_text_config().dtype or torch.float32
        """As saved."""
        self._stamps: dict[Path, tuple[int, int]] | None = None
        # The working folder may change before the next load.
        self._places = [str(Path(one).resolve()) if Path(one).exists() else one for one in (self.base, name)]

    @staticmethod
    def file(name: str, model: str) -> Path | None:
        found = cached_file(
            model, name, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
        )
        return None if found is None else Path(found)

    def load(self) -> Any:
        self._check_unchanged()
        make_room()
        with self._failing():
            if self._adapter is None:
                return self._load_base(keys=None)
            from vestige.models.local.adapters import adapter_shapes, with_adapter

            shapes = adapter_shapes(self._places[1])
            network = self._load_base(list(shapes))
            return with_adapter(network, self._places[1], shapes, len(self.tokenizer)).eval()

    def _load_base(self, keys: list[str] | None) -> Any:
        # A mapped file would stay in memory beside the weights that are read from it.
        with replaced(modeling_utils, "safe_open", lambda file, **how: safe_open(file, **how | {"backend": "pread"})):
            network, report = self._kind(keys).from_pretrained(
                self._places[0],
                trust_remote_code=self._settings.trust_remote_code,
                output_loading_info=True,
                **({} if self._device == "cpu" else {"device_map": self._device}),
                **self._precision(),
            )
        if absent := sorted(report["missing_keys"]):
            raise ModelError(
                f"{self.name}: {len(absent)} weights are missing, such as {absent[0]}; they would be random"
            )
        if unused := sorted(key for key in report["unexpected_keys"] if "lora_" in key):
            from vestige.models.local.adapters import unfit

            raise unfit(self.name, f"{len(unused)} of its weights match no module, such as {unused[0]}")
        if any(weight.is_meta for weight in network.parameters()):
            raise ModelError(f'{self.name} does not fit on the devices. Try local.dtype = "nf4", or serve it.')
        keep_layout(network)
        return network.eval()

    def _kind(self, adapter_keys: list[str] | None) -> Any:
        """A model that also reads pictures is loaded whole, unless its adapter was trained on the text part alone."""
        kind = type(self._config)
        if kind not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return AutoModelForCausalLM
        is_for_text = adapter_keys and any(key.startswith("base_model.model.model.layers.") for key in adapter_keys)
        has_text_class = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        return AutoModelForCausalLM if is_for_text and has_text_class else AutoModelForImageTextToText

    def _precision(self) -> dict[str, Any]:
        chosen = self._settings.dtype
        # Half precision is several times slower than float32 on most CPUs.
        usual = torch.float32 if self._device == "cpu" else self.dtype
        if chosen != "nf4":
            return {"dtype": {"auto": usual, "mixed": torch.float32}.get(chosen, chosen)}
        four_bits = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": usual}
        quantisation = transformers.BitsAndBytesConfig(**four_bits)
        return {"dtype": usual, "device_map": self._device, "quantization_config": quantisation}

    def _check_unchanged(self) -> None:
        files = (file for place in self._places for file in Path(place).glob("*") if file.suffix in _WEIGHT_FILES)
        stamps = {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}
        if self._stamps not in (None, stamps):
            raise ModelError(f"{self.name}: its files were changed while it was in use")
        self._stamps = stamps

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (InputError, ModelError):
            raise
        except Exception as error:  # The hub, safetensors, peft and torch each raise their own kinds.
            name, cause = self.name, (str(error).strip().splitlines() or [type(error).__name__])[0]
            if "gguf" in name.lower() and not Path(name).exists():
                raise InputError(f"{name}: {GGUF_ADVICE}") from error
            if not Path(name).exists() and isinstance(error, OSError | ValueError):
                problem = f"no such folder, and no model of that name could be fetched ({cause})"
                raise InputError(f"{name}: {problem}") from error
            raise ModelError(f"{name}: cannot load the model ({cause})") from error


def load_tokenizer(name: str, settings: LocalSettings) -> Any:
    advice = "Save it in the model's folder or, in Python, pass (model, tokenizer)."
    try:
        tokenizer = AutoTokenizer.from_pretrained(
            name,
            trust_remote_code=settings.trust_remote_code,
            mistral_format=False,  # Mistral's own tokenizer has no chat template to read.
        )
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
    if (penalty := repetition_penalty(network)) is not None:
        parts.append(penalty)
    summed = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode())
    for name, tensor in sorted(network.state_dict().items()):
        summed.update(f"{name} {tensor.dtype}".encode())
        summed.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return summed.hexdigest()


def _device(name: str) -> str:
    """A device, or the name of a `device_map`."""
    if name == "auto":
        alone = torch.accelerator.current_accelerator(check_available=True)
        if (own := distributed.device()) is not None:
            return "cpu" if own.type == "cpu" else str(own)
        return "cpu" if alone is None else _SPREAD if torch.accelerator.device_count() > 1 else str(alone)
    try:
        return name if name == _SPREAD else str(torch.empty(0, device=name).device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"local.device: '{name}' cannot be used here ({str(error).splitlines()[0]})") from error
