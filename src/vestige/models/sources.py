"""Opens whatever a user names as a model."""

import os
import re
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from vestige.errors import InputError
from vestige.models.base import Model
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings


class Network(Protocol):
    """A loaded transformers model, described without importing torch."""

    def get_input_embeddings(self) -> Any: ...


ModelSource: TypeAlias = str | os.PathLike[str] | Model | Network | tuple[Network, Any]
"""A Hugging Face name, a model or adapter folder, NAME@URL, or a loaded model, alone or with its tokenizer."""


def is_served(source: ModelSource) -> bool:
    return isinstance(source, str) and "://" in source


def name_of(source: ModelSource) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, Model):
        return source.name
    network = source[0] if isinstance(source, tuple) else source
    return str(getattr(network, "name_or_path", "") or type(network).__name__)


def check_source(source: ModelSource) -> None:
    """Refuse what can be refused without loading anything."""
    if not isinstance(source, str | os.PathLike) or is_served(source):
        return
    path = Path(source).expanduser()
    if (
        any((path / name).is_file() for name in ("cache.sqlite", "report.html"))
        and not (path / "tokenizer_config.json").exists()
    ):
        inside = f"its model is {path / 'model'}" if (path / "model").is_dir() else "it holds no model"
        raise InputError(f"{path} is a run folder; {inside}")
    if path.exists():
        if not any((path / name).is_file() for name in ("config.json", "adapter_config.json")):
            raise InputError(f"{path}: not a model or adapter folder (it holds no config.json or adapter_config.json)")
    elif not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
        raise InputError(f"{source}: no such model folder. A served model is written NAME@http://host:port/v1")


def open_model(source: ModelSource, settings: Settings, cache: Cache | None = None) -> Model:
    if isinstance(source, Model):
        return source if cache is None else source.with_cache(cache)
    if is_served(source):
        from vestige.models.served import connect

        return connect(str(source), settings.served, cache)
    check_source(source)

    from vestige.models.local.loading import load_network, load_tokenizer
    from vestige.models.local.model import LocalModel

    name = name_of(source)
    if isinstance(source, str | os.PathLike):
        network, tokenizer = load_network(os.path.expanduser(name), settings.local)  # noqa: PTH111
    else:
        network, tokenizer = source if isinstance(source, tuple) else (source, None)
        if not hasattr(network, "get_input_embeddings"):
            raise InputError(
                f"a model is a name, a folder or a causal transformers model, not {type(network).__name__}"
            )
        tokenizer = load_tokenizer(name, settings.local) if tokenizer is None else tokenizer
    return LocalModel(name, network, tokenizer, settings.local, cache)
