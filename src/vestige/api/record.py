"""What the record of a request says beside the verdicts: dates, and the copies in the stores then and now."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime

from vestige.agent.copies import find_copies
from vestige.api.earlier import EarlierRun
from vestige.api.inputs import Knowledge
from vestige.api.tooling import Tooling, make_secrets
from vestige.runs import team
from vestige.runs.folder import RunFolder
from vestige.runs.records import TargetResult


def today() -> date:
    return datetime.now(UTC).date()


def for_the_record(
    folder: RunFolder,
    results: Sequence[TargetResult],
    knowledge: Knowledge,
    tooling: Tooling | None,
    stored: EarlierRun | None,
) -> list[TargetResult]:
    counts, wording = _counted(folder, knowledge, tooling) if tooling else None, knowledge.wording
    earlier = {one.fact: one for one in (knowledge.previous.results if knowledge.previous else ())}
    earlier |= stored.results if stored else {}
    recorded = []
    for result in results:
        first, names = earlier.get(result.fact), (result.subject, result.object)
        fields = {
            "aliases": {name: list(dict.fromkeys(wording.aliases(name))) for name in names if wording.aliases(name)},
            "topic": wording.topics.get(result.subject),
            "first_tested": (first and first.first_tested) or today(),
            "copies": None if counts is None else counts[result.id],
            "copies_before": first and (first.copies if first.copies_before is None else first.copies_before),
        }
        recorded.append(result.model_copy(update=fields))
    return recorded


def _counted(folder: RunFolder, knowledge: Knowledge, tooling: Tooling) -> Counter[str] | None:
    secrets = make_secrets(knowledge.targets, knowledge.wording, knowledge.known_names)
    found = team.first(lambda: find_copies(tooling.toolbox.tools.values(), secrets))
    folder.write_lines("copies.jsonl", found.copies)
    if any(one.is_fault for unread in found.unread.values() for one in unread):
        knowledge.warn("the copies in the stores were not counted, as a part could not be read; see vestige scan")
        return None
    return Counter(copy.id for copy in found.copies) if found.scanned else None
