"""Models behind a server that speaks the OpenAI protocol. docs/served.md describes the behaviour."""

import importlib.util

from vestige.errors import missing_extra
from vestige.models.base import Model
from vestige.models.served.spec import parse_spec
from vestige.runs.cache import Cache
from vestige.runs.settings import ServedSettings


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("httpx2", "tenacity", "urllib3"))):
        raise missing_extra("served", "A served model")


def connect(spec: str, settings: ServedSettings, cache: Cache | None = None) -> Model:
    """Reach `NAME@http://host:port/v1`, and find out what its server can do."""
    address = parse_spec(spec)
    check_installed()
    from vestige.models.served.model import ServedModel

    return ServedModel(address, settings, cache)
