"""The result of `vestige.load_model`."""

from vestige.models.base import Model
from vestige.models.sources import LOADERS, Loader
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings


class OpenedLoader(Loader):
    """Passes on a model that is open already."""

    def takes(self, source: object) -> bool:
        return isinstance(source, Model)

    def name(self, source: Model) -> str:
        return source.name

    def has_weights(self, source: Model) -> bool:
        return source.abilities.has_weights

    def open(self, source: Model, settings: Settings, cache: Cache | None) -> Model:
        return source if cache is None else source.with_cache(cache)


LOADERS.register("opened", OpenedLoader())
