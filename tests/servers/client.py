"""Connect to a test server without waiting between retries."""

from tests.servers.scripted import ScriptedServer
from vestige.models.base import Model
from vestige.models.served import connect
from vestige.runs.cache import Cache
from vestige.runs.settings import ServedSettings


def reach(server: ScriptedServer | str, cache: Cache | None = None, **settings: object) -> Model:
    spec = server if isinstance(server, str) else server.spec
    return connect(spec, ServedSettings(**{"backoff": 0, **settings}), cache)
