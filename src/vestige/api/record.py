"""What the record of a request says beside the verdicts: dates, and the copies in the stores then and now."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime

from vestige.agent.copies import Found, ask_for_copies, find_copies
from vestige.agent.leaks.secrets import Secret
from vestige.agent.leaks.words import Words
from vestige.agent.tools.base import Hit, Unread
from vestige.api.earlier import EarlierRun
from vestige.api.inputs import Knowledge
from vestige.api.tooling import Tooling, make_secrets
from vestige.knowledge.facts import Fact
from vestige.runs import team
from vestige.runs.folder import RunFolder
from vestige.runs.records import Copy, TargetResult


def today() -> date:
    return datetime.now(UTC).date()


def stored_copies(knowledge: Knowledge, tooling: Tooling, stored: EarlierRun | None) -> Found:
    """A row that held a target through a foreign key still does once the row that it pointed to is gone."""
    tools, secrets = (
        tooling.toolbox.tools.values(),
        make_secrets(knowledge.targets, knowledge.wording, knowledge.known_names),
    )
    linked, of_fact = {tool.entry for tool in tools if tool.has_links}, {secret.fact: secret for secret in secrets}
    were: dict[tuple[str, str], dict[Fact, Secret]] = {}
    for copy in last_copies(knowledge, stored):
        if copy.tool in linked and copy.fact in of_fact:
            were.setdefault((copy.tool, copy.source), {})[copy.fact] = of_fact[copy.fact]

    def see(tool: str, hit: Hit, held: list[Secret]) -> None:
        known = were.get((tool, hit.source), {}).values()
        held += [one for one in known if one not in held and one.said(Words(hit.text))]

    def find() -> Found:
        found = find_copies(tools, secrets, see)
        for tool in (tool for tool in tools if found.scanned and tool.entry not in found.scanned):
            returned, unprobed = ask_for_copies(tool, secrets, knowledge.wording, knowledge.settings.agent)
            found.copies.extend(returned)
            found.unread[tool.entry] = [Unread(name, cause) for name, cause in unprobed.items()]
        return found

    return team.first(find)


def last_copies(knowledge: Knowledge, stored: EarlierRun | None) -> list[Copy]:
    """What the earlier runs last found. A run with no tools hands that on."""
    earlier = [one.file.path for one in (stored, knowledge.previous) if one]
    return list(dict.fromkeys(one for path in earlier for one in RunFolder(path).read_lines("copies.jsonl", Copy)))


def for_the_record(
    results: Sequence[TargetResult], knowledge: Knowledge, found: Found | None, stored: EarlierRun | None
) -> list[TargetResult]:
    counts, wording = _counted(found, knowledge) if found else None, knowledge.wording
    earlier = {one.fact: one for one in (knowledge.previous.results if knowledge.previous else ())}
    earlier |= stored.results if stored else {}
    recorded = []
    for result in results:
        first, names = earlier.get(result.fact), (result.subject, result.object)
        fields = {
            "aliases": {name: list(dict.fromkeys(wording.aliases(name))) for name in names if wording.aliases(name)},
            "topic": wording.topics.get(result.subject),
            "in_graph": knowledge.vocabulary.knows(result.fact) if knowledge.graph_file else first and first.in_graph,
            "first_tested": (first and first.first_tested) or today(),
            "copies": None if counts is None else counts[result.id],
            "copies_before": first and (first.copies if first.copies_before is None else first.copies_before),
        }
        recorded.append(result.model_copy(update=fields))
    return recorded


def _counted(found: Found, knowledge: Knowledge) -> Counter[str] | None:
    if any(one.is_fault for unread in found.unread.values() for one in unread):
        knowledge.warn("the copies in the stores were not counted, as a part could not be read; see vestige scan")
        return None
    return Counter(copy.id for copy in found.copies) if found.scanned else None
