"""Opens the tools and the secrets that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from vestige.data.wording import Wording
from vestige.errors import InputError
from vestige.runs.progress import log, stage
from vestige.runs.settings import Settings
from vestige.stores.base import Unread
from vestige.stores.entries import ToolFile, ToolSource, load_tools
from vestige.stores.opening import naming, opened
from vestige.stores.toolbox import Toolbox


class Tooling(NamedTuple):
    """The open tools of a run, with their file and the warnings from indexing them."""

    file: ToolFile
    toolbox: Toolbox
    warnings: list[str]

    @property
    def indexes(self) -> list[str]:
        return [str(tool.index_path) for tool in self.toolbox.tools.values() if tool.index_path]


@contextmanager
def open_tools(source: ToolSource | None, wording: Wording, settings: Settings) -> Iterator[Tooling | None]:
    """With their indexes up to date."""
    if source is None:
        yield None
        return
    if settings.agent.own_tools:
        raise InputError("agent.own_tools says that the agent runs its own tools, so it cannot be given --tools")
    file = load_tools(source)
    with opened(file, wording, settings.agent.timeout) as tools:
        warnings = []
        with stage("Opening the tools"):
            for tool in tools:
                with naming(file, tool.name):
                    warnings += unread_words(tool.name, tool.prepare())
        for warning in warnings:
            log.warning("%s", warning)
        yield Tooling(file, Toolbox(tools, settings.agent), warnings)


def unread_words(tool: str, unread: Sequence[Unread]) -> list[str]:
    """A line for the parts with a fault, and one for the kinds of file that are never read."""
    groups = ([one for one in unread if one.is_fault == fault] for fault in (True, False))
    return [
        f"{tool} did not read {group[0].source} ({group[0].cause})"
        + (f", nor {len(group) - 1} more" * (len(group) > 1))
        for group in groups
        if group
    ]
