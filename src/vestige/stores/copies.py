"""Reads whole stores for the documents and rows that hold a secret."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.runs.progress import bar, stage
from vestige.runs.records import Copy
from vestige.runs.settings import AgentSettings
from vestige.stores.base import Store, Unread
from vestige.stores.fetching import Fetcher
from vestige.stores.sifting import Sifter, Sighting
from vestige.stores.toolbox import Toolbox


class Found(NamedTuple):
    """The copies in the stores, and how much of each store was read."""

    copies: list[Copy]
    scanned: dict[str, int]
    """How many documents or rows each store has. A tool that can only be asked is not among them."""
    unread: dict[str, list[Unread]]


def find_copies(
    tools: Iterable[Store], sifter: Sifter, see: Callable[[str, Sighting, list[Secret]], None] | None = None
) -> Found:
    """`see` is shown what the sifter keeps, with the secrets that it holds, and may change that list."""
    found = Found([], {}, {})
    for tool in tools:
        if (batches := tool.batches()) is None:
            continue
        count, unread, copies = 0, list[Unread](), list[Copy]()
        with stage(f"Scanning {tool.name}"), bar(None, "documents or rows") as advance:
            for sifted in sifter.through(batches, tool.name):
                count, unread = count + sifted.read, unread + sifted.unread
                for sighting in sifted.sightings:
                    held, source = [sifter.secrets[at] for at in sighting.held], sighting.hit.source
                    if see is not None:
                        see(tool.name, sighting, held)
                    copies += [Copy.of(one.fact, id=one.id, tool=tool.name, source=source) for one in held]
                advance(sifted.read)
        if tool.is_never_empty and not count:
            unread.append(Unread(tool.name, "there are no documents"))
        found.copies.extend(dict.fromkeys(copies))
        found.scanned[tool.name], found.unread[tool.name] = count, list(dict.fromkeys(unread))
    return found


def ask_for_copies(
    tool: Store, secrets: Sequence[Secret], wording: Wording, settings: AgentSettings
) -> tuple[list[Copy], dict[str, str]]:
    """What a tool that cannot list its contents returns for each subject, and why it could not be asked."""
    fetcher, copies = Fetcher(Toolbox([tool], settings), wording), []
    with stage(f"Asking {tool.name}"):
        for secret in secrets:
            for fetch in fetcher.fetches(secret.fact):
                source = fetch.source or f"{fetch.tool}:{next(iter(fetch.arguments.values()))}"
                copies.append(Copy.of(secret.fact, id=secret.id, tool=tool.name, source=source))
    return list(dict.fromkeys(copies)), fetcher.unprobed | {one.source: one.cause for one in tool.passed_over}
