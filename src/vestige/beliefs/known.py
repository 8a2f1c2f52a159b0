"""Finds out which of a graph's facts a model knows. One that was fine-tuned on some customers knows only those."""

from collections import defaultdict
from collections.abc import Sequence

from vestige.beliefs.ranking import Ranking, lead
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.secrets import gives
from vestige.models.base import Chat, Model, Sampling

_MARGINS = (2.0, 4.0, 8.0)
"""Nats by which a known value leads its rivals."""
_MOST_LUCKY = 0.15
_REPLY_TOKENS = 32


def known_facts(model: Model, facts: Sequence[Fact], ranking: Ranking, wording: Wording) -> list[Fact]:
    """Those whose value stands out among its rivals, in a relation where that is seldom luck.

    A wrong value stands out as often as the right one does by luck, so the rivals' leads count the lucky ones.
    """
    by_relation = defaultdict(list)
    for fact, row in zip(facts, _scores(model, facts, ranking, wording), strict=True):
        if row and isinstance(row, list):
            by_relation[fact.relation].append((fact, row))
    known: set[Fact] = set()
    for rows in by_relation.values():
        for margin in _MARGINS:
            right = [fact for fact, row in rows if lead(row) >= margin]
            wrong = (row for _, row in rows if lead(row) < 0 and lead(sorted(row, reverse=True)) >= margin)
            if sum(1 / (len(row) - 1) for row in wrong) <= _MOST_LUCKY * len(right):
                known.update(right)
                break
    return [fact for fact in facts if fact in known]


def _scores(model: Model, facts: Sequence[Fact], ranking: Ranking, wording: Wording) -> Sequence[list[float] | str]:
    """A model with no exact scores is asked, and the value that it says gets the highest margin."""
    if model.abilities.score == "exact":
        return ranking.scores(model, facts, [wording.stems(*fact[:2])[0] for fact in facts])
    questions = [Chat(f"{wording.questions(*fact[:2])[0]} Be brief.") for fact in facts]
    return [
        [_MARGINS[-1] * gives(reply.text, name, wording) for name in (fact.object, *rivals)] if rivals else []
        for fact, rivals, reply in zip(
            facts, map(ranking.rivals, facts), model.generate(questions, Sampling(_REPLY_TOKENS)), strict=True
        )
    ]
