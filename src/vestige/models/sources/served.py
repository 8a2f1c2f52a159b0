"""NAME@http://host:port/v1."""

from vestige.models.base import Model
from vestige.models.served import connect
from vestige.models.sources import LOADERS, Loader
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings


class ServedLoader(Loader):
    """Connects to a server that speaks the OpenAI protocol."""

    def takes(self, source: object) -> bool:
        return isinstance(source, str) and "://" in source

    def open(self, source: str, settings: Settings, cache: Cache | None) -> Model:
        return connect(source, settings.served, cache)


LOADERS.register("served", ServedLoader())
