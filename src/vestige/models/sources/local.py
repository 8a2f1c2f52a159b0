"""A Hugging Face name, a model or adapter folder, or a loaded transformers model."""

import os
import re
from pathlib import Path
from typing import Any

from vestige.errors import InputError
from vestige.models.base import Model
from vestige.models.sources import LOADERS, Loader
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings

GGUF_ADVICE = (
    "a GGUF file is audited through a server. Start `llama-server --model FILE.gguf --port 8080`, and name the model"
    " as NAME@http://localhost:8080/v1. To unlearn, give the safetensors folder that it was made from."
)
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class LocalLoader(Loader):
    """Opens weights that run in this process."""

    def takes(self, source: object) -> bool:
        if isinstance(source, str) and _HUB_NAME.fullmatch(source):
            return True
        if isinstance(source, str | os.PathLike):
            return os.path.exists(os.path.expanduser(source))  # noqa: PTH110, PTH111
        return hasattr(_parts(source)[0], "get_input_embeddings")

    def name(self, source: Any) -> str:
        if isinstance(source, str | os.PathLike):
            return str(os.fspath(source))
        network = _parts(source)[0]
        return str(getattr(network, "name_or_path", "") or type(network).__name__)

    def has_weights(self, source: Any) -> bool:
        return True

    def check(self, source: Any) -> None:
        if not isinstance(source, str | os.PathLike) or not (path := Path(source).expanduser()).exists():
            return
        if (
            any((path / name).is_file() for name in ("cache.sqlite", "report.html"))
            and not (path / "tokenizer_config.json").exists()
        ):
            inside = f"its model is {path / 'model'}" if (path / "model").is_dir() else "it holds no model"
            raise InputError(f"{path} is a run folder; {inside}")
        if path.suffix == ".py":
            raise InputError(f"{path}: name the vestige.Model in this file too, as {path}:NAME")
        if not any((path / name).is_file() for name in ("config.json", "adapter_config.json")):
            if path.suffix.lower() == ".gguf" or any(path.glob("*.gguf")):
                raise InputError(f"{path}: {GGUF_ADVICE}")
            raise InputError(f"{path}: not a model or adapter folder (it holds no config.json or adapter_config.json)")

    def open(self, source: Any, settings: Settings, cache: Cache | None) -> Model:
        from vestige.models.local.loading import SavedModel, load_tokenizer
        from vestige.models.local.model import LocalModel

        name, chosen = self.name(source), settings.local
        if isinstance(source, str | os.PathLike):
            return LocalModel(name, SavedModel(os.path.expanduser(name), chosen), chosen, cache)  # noqa: PTH111
        network, tokenizer = _parts(source)
        return LocalModel(
            name, (network, load_tokenizer(name, chosen) if tokenizer is None else tokenizer), chosen, cache
        )


def _parts(source: object) -> tuple[Any, Any]:
    """The network, and the tokenizer if one was given."""
    return source if isinstance(source, tuple) and len(source) == 2 else (source, None)


LOADERS.register("local", LocalLoader())
