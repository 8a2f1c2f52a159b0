"""Opens the tools and the secrets that several commands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from vestige.agent.leaks.secrets import Secret
from vestige.agent.tools.base import Unread
from vestige.agent.tools.entries import ToolFile, ToolSource, load_tools
from vestige.agent.tools.opening import naming, opened
from vestige.agent.tools.toolbox import Toolbox
from vestige.api.files import FactSource, load_facts, load_world, make_wording
from vestige.errors import InputError
from vestige.knowledge.facts import FactFile, Target
from vestige.knowledge.names import entity_key, entity_words
from vestige.knowledge.targets import make_targets
from vestige.knowledge.wording import Wording
from vestige.runs.progress import log, stage
from vestige.runs.settings import Settings


class Tooling(NamedTuple):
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
                with naming(file, tool.entry):
                    warnings += unread_words(tool.entry, tool.prepare())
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


def make_secrets(targets: Sequence[Target], wording: Wording, known_names: Sequence[str]) -> list[Secret]:
    """Each knows the longer names that hold its object's."""
    objects = {entity_key(target.fact.object) for target in targets}
    longer: dict[str, list[str]] = {}
    for name in known_names:
        # A known name that ends with the object is another thing; one that begins with it is usually a part of it.
        words = entity_key(name).split() if ", " not in entity_words(name) else []
        for ending in objects.intersection(" ".join(words[at:]) for at in range(1, min(len(words), 3))):
            longer.setdefault(ending, []).append(entity_words(name))
    return [
        Secret(target.id, target.fact, wording, longer.get(entity_key(target.fact.object), ())) for target in targets
    ]


def load_secrets(forget: FactSource, settings: Settings) -> tuple[FactFile, Wording, list[Secret]]:
    """For the commands that have no graph."""
    file, world = load_facts(forget, "forget"), load_world()
    wording = make_wording(settings, world, file)
    return file, wording, make_secrets(make_targets(file), wording, sorted({fact.object for fact in world.facts}))
