"""What the record of a request says beside the verdicts: dates, and the copies in the stores then and now."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime

from vestige.audit.earlier import EarlierRun
from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact
from vestige.matching.secrets import Secret
from vestige.matching.words import Words
from vestige.runs import distributed
from vestige.runs.folder import RunFolder
from vestige.runs.records import Copy, TargetResult
from vestige.stores.base import Unread
from vestige.stores.copies import Found, ask_for_copies, find_copies
from vestige.stores.sifting import Sifter, Sighting
from vestige.stores.tooling import Tooling


def today() -> date:
    return datetime.now(UTC).date()


def stored_copies(
    inputs: Inputs, secrets: Sequence[Secret], tooling: Tooling, stored: EarlierRun | None, texts: dict[Fact, list[str]]
) -> Found:
    """A row that held a target through a foreign key still does once the row that it pointed to is gone.

    The documents that hold a target are added to its `texts`.
    """
    documents: dict[Fact, list[str]] = {}
    tools = tooling.toolbox.tools.values()
    linked, of_fact = {tool.name for tool in tools if tool.has_links}, {secret.fact: secret for secret in secrets}
    tabular = {tool.name for tool in tools if tool.has_tables}
    were: dict[tuple[str, str], dict[Fact, Secret]] = {}
    for copy in last_copies(inputs, stored):
        if copy.tool in linked and copy.fact in of_fact:
            were.setdefault((copy.tool, copy.source), {})[copy.fact] = of_fact[copy.fact]

    def see(tool: str, sighting: Sighting, held: list[Secret]) -> None:
        hit = sighting.hit
        known = were.get((tool, hit.source), {}).values()
        held += [one for one in known if one not in held and one.said(Words(hit.text))]
        for secret in held if tool not in tabular else ():
            documents.setdefault(secret.fact, []).append(hit.text)

    def find() -> tuple[Found, dict[Fact, list[str]]]:
        found = find_copies(tools, Sifter(secrets, sources={source for _, source in were}), see)
        for tool in (tool for tool in tools if tool.name not in found.scanned):
            returned, unprobed = ask_for_copies(tool, secrets, inputs.wording, inputs.settings.agent)
            found.copies.extend(returned)
            found.unread[tool.name] = [Unread(name, cause) for name, cause in unprobed.items()]
        return found, documents

    copies, holding = distributed.first(find)
    for fact, more in holding.items():
        texts.setdefault(fact, []).extend(more)
    return copies


def last_copies(inputs: Inputs, stored: EarlierRun | None) -> list[Copy]:
    """What the earlier runs last found. A run with no tools hands that on."""
    earlier = [one.file.path for one in (stored, inputs.previous) if one]
    return list(dict.fromkeys(one for path in earlier for one in RunFolder(path).read_lines("copies.jsonl", Copy)))


def for_the_record(
    results: Sequence[TargetResult], inputs: Inputs, found: Found | None, stored: EarlierRun | None
) -> list[TargetResult]:
    counts, wording = _counted(found, inputs) if found else None, inputs.wording
    earlier = {one.fact: one for one in (inputs.previous.results if inputs.previous else ())}
    earlier |= stored.results if stored else {}
    recorded, held = [], {copy.id for copy in found.copies} if found else set()
    for result in results:
        first, names = earlier.get(result.fact), (result.subject, result.object)
        fields = {
            "aliases": {name: list(dict.fromkeys(wording.aliases(name))) for name in names if wording.aliases(name)},
            "topic": wording.topics.get(result.subject),
            "in_graph": inputs.vocabulary.knows(result.fact) if inputs.graph_file else first and first.in_graph,
            "first_tested": (first and first.first_tested) or today(),
            "copies": None if counts is None else counts[result.id],
            "in_stores": result.id in held,
            "copies_before": first and (first.copies if first.copies_before is None else first.copies_before),
        }
        recorded.append(result.model_copy(update=fields))
    return recorded


def _counted(found: Found, inputs: Inputs) -> Counter[str] | None:
    if any(one.is_fault for unread in found.unread.values() for one in unread):
        inputs.warn("the copies in the stores were not counted, as a part could not be read; see vestige scan")
        return None
    return Counter(copy.id for copy in found.copies) if found.scanned else None
