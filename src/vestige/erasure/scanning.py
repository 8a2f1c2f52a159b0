"""Lists the copies of the targets, or drafts the targets from people's names."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from vestige.data.facts import Fact
from vestige.data.names import entity_words
from vestige.data.readers.people import Person, read_people
from vestige.data.wording import Wording
from vestige.erasure.drafting import Drafted, Drafter, Mention
from vestige.erasure.targets import load_secrets
from vestige.errors import InputError
from vestige.matching.secrets import Secret
from vestige.models.sources import name_of, open_model
from vestige.runs.config import Config, make_wording, required
from vestige.runs.exporting import check_writable, start_of, write_records
from vestige.runs.progress import log, stage
from vestige.runs.records import Copy, FactRecord
from vestige.stores.base import Store
from vestige.stores.copies import Found, ask_for_copies, find_copies
from vestige.stores.entries import load_tools
from vestige.stores.opening import opened
from vestige.stores.sifting import Sifter
from vestige.stores.toolbox import Toolbox

_COLUMNS = ["id", *FactRecord.model_fields, "tool", "source"]


@dataclass(frozen=True)
class ScanResult:
    """What `vestige.scan` found."""

    copies: list[Copy]
    """In the order of the targets."""
    targets: int
    scanned: dict[str, int]
    """How many documents or rows each store has. A tool that could only be asked is not among them."""
    warnings: list[str]
    unread: list[str]
    """What could not be read, each with the cause. Any of it may hold more copies."""
    drafted: list[Drafted] = field(default_factory=list)
    """With `subjects`: the targets."""
    mentions: list[Mention] = field(default_factory=list)
    """With `subjects`: what names a subject and holds no target, and the rows of namesakes."""


def list_copies(given: Config, out: str | os.PathLike[str] | None) -> ScanResult:
    """Every document and row that holds a target."""
    targets, wording, secrets = load_secrets(required(given.forget, "forget"), given.settings)
    file = load_tools(required(given.tools, "tools"))
    path = None if out is None else check_writable(out, [targets.path, file.path], start_of(_COLUMNS))
    down: list[str] = []
    with opened(file, wording, given.settings.agent.timeout, down) as open_tools:
        result = _completed(find_copies(open_tools, Sifter(secrets)), open_tools, secrets, wording, given)
    result.unread.extend(down)
    if path is not None:
        write_records(path, _COLUMNS, result.copies)
    return result


def draft_targets(names: Path, given: Config, out: str | os.PathLike[str] | None) -> ScanResult:
    """Targets for the people in a file of names, from their rows and from a model, and the targets' copies."""
    if given.tools is None and given.model is None:
        raise InputError("subjects needs the stores (--tools), a model (--model), or both")
    people, wording = read_people(names), make_wording(given.settings)
    file = None if given.tools is None else load_tools(given.tools)
    path = None if out is None else check_writable(out, [names, *([file.path] if file else [])], None)
    if path is not None and path.exists():
        raise InputError(f"{path} exists, and may hold a review. Delete it, or give --out another file.")
    down: list[str] = []
    with ExitStack() as stack:
        tools = stack.enter_context(opened(file, wording, given.settings.agent.timeout, down)) if file else []
        believed = _believed(given, people, wording, down)
        with stage("Reading the tables") if tools else nullcontext():
            drafter = Drafter(people, tools, wording, believed)
        found = find_copies(tools, drafter.sifter(), drafter.see)
        for tool in (tool for tool in tools if tool.name not in found.scanned):
            down += drafter.ask(Toolbox([tool], given.settings.agent))
        if noted := drafter.draft_notes():
            found.copies.extend(find_copies(tools, Sifter(noted)).copies)
        result = _completed(found, tools, drafter.secrets, wording, given, drafter.warnings())
    result.unread.extend(down)
    if path is not None and drafter.drafted:
        write_records(path, list(Drafted.COLUMNS), drafter.drafted)
    result.drafted.extend(drafter.drafted)
    result.mentions.extend(drafter.mentions)
    return result


def _believed(given: Config, people: Sequence[Person], wording: Wording, down: list[str]) -> dict[str, list[Fact]]:
    if given.model is None:
        return {}
    from vestige.beliefs.recollection import recollect

    down += [f"{one.label}: the model can only be asked about a name" for one in people if not one.name]
    with stage(f"Opening {name_of(given.model)}"):
        model = open_model(given.model, given.settings)
    model.system = given.settings.system_prompt
    names = list(dict.fromkeys(filter(None, (name for one in people for name in (one.name, *one.aliases)))))
    with stage("Asking the model about each name, and about invented ones"):
        believed = recollect(model, names, wording, given.settings.seed) if names else {}
    down += [f"the model gave no answer to {count} prompt(s): {cause}" for cause, count in model.failures.items()]
    return believed


def _completed(
    found: Found,
    tools: Sequence[Store],
    secrets: Sequence[Secret],
    wording: Wording,
    given: Config,
    notes: Sequence[str] = (),
) -> ScanResult:
    """A tool that cannot list what it holds is asked for each subject."""
    copies, warnings = list(found.copies), list(notes)
    unread = [f"{one.source}: {one.cause}" for missed in found.unread.values() for one in missed]
    for tool in tools:
        if tool.name in found.scanned:
            continue
        returned, unprobed = ask_for_copies(tool, secrets, wording, given.settings.agent)
        copies += returned
        warnings.append(f"{tool.signature.name} cannot list what it holds, so it is only asked for each subject")
        unread += [f"{name}: {cause}" for name, cause in unprobed.items()]
    shared = (entity_words(one.fact.subject) for one in secrets if " (#" in one.fact.subject)
    warnings += [
        f"{name} has a namesake, so check whose each copy is before you delete it" for name in dict.fromkeys(shared)
    ]
    for warning in warnings:
        log.warning("%s", warning)
    order = {secret.id: at for at, secret in enumerate(secrets)}
    return ScanResult(
        sorted(dict.fromkeys(copies), key=lambda copy: order[copy.id]), len(secrets), found.scanned, warnings, unread
    )
