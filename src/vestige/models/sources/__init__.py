"""Opens whatever a user names as a model. Each module here registers one kind of source."""

import os
from abc import ABC, abstractmethod
from typing import Any, Protocol, TypeAlias

from vestige.errors import InputError
from vestige.models import interface
from vestige.models.base import Model
from vestige.runs.cache import Cache
from vestige.runs.plugins import Registry
from vestige.runs.settings import Settings


class Network(Protocol):
    """A loaded transformers model, described without importing torch."""

    def get_input_embeddings(self) -> Any: ...


ModelSource: TypeAlias = str | os.PathLike[str] | interface.Model | Model | Network | tuple[Network, Any]
"""A Hugging Face name, a model or adapter folder, NAME@URL, FILE.py:NAME, a `vestige.Model`, or a loaded model, alone
or with its tokenizer."""


class Loader(ABC):
    """Opens one kind of source."""

    @abstractmethod
    def takes(self, source: object) -> bool:
        """Whether the source is of this kind. No two loaders take the same source."""

    @abstractmethod
    def open(self, source: Any, settings: Settings, cache: Cache | None) -> Model: ...

    def name(self, source: Any) -> str:
        return str(source)

    def has_weights(self, source: Any) -> bool:
        """Whether the model's weights can be hashed and trained."""
        return False

    def check(self, source: Any) -> None:  # noqa: B027
        """Refuse what can be refused without loading anything."""


LOADERS = Registry[Loader]("model", __name__)


def loader_for(source: ModelSource) -> Loader:
    for loader in LOADERS.all().values():
        if loader.takes(source):
            loader.check(source)
            return loader
    if isinstance(source, str | os.PathLike):
        raise InputError(
            f"{source}: no such model folder. A served model is written NAME@http://host:port/v1, and a model of your "
            "own FILE.py:NAME"
        )
    raise InputError(
        f"a model is a name, a folder, a vestige.Model or a causal transformers model, not {type(source).__name__}"
    )


def name_of(source: ModelSource) -> str:
    return loader_for(source).name(source)


def has_weights(source: ModelSource) -> bool:
    return loader_for(source).has_weights(source)


def open_model(source: ModelSource, settings: Settings, cache: Cache | None = None) -> Model:
    return loader_for(source).open(source, settings, cache)
