"""`vestige.guard`."""

from vestige.data.loading import FactSource
from vestige.erasure.guarding import Guard, open_guard
from vestige.runs.config import ConfigSource, load_config
from vestige.stores.entries import ToolSource


def guard(forget: FactSource | None = None, tools: ToolSource | None = None, *, config: ConfigSource = None) -> Guard:
    """Wrap `tools` so that their results lack the facts in `forget`, for an agent that cannot be retrained.

    >>> with vestige.guard([("Ada Quill", "country", "Oman")], "tools.toml") as guard:
    ...     "Oman" in str(guard.tools["customers"]("Ada Quill"))
    False
    """
    return open_guard(load_config(config, forget=forget, tools=tools))
