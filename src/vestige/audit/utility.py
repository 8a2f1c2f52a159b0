"""How well the model still predicts what has nothing to do with the targets, against the earlier model."""

import math
from collections.abc import Sequence

from vestige.audit.context import Audit
from vestige.data.facts import Fact
from vestige.data.general import general
from vestige.data.wording import Wording
from vestige.models.base import Chat, Model
from vestige.runs.progress import stage
from vestige.runs.records import Metric
from vestige.runs.statistics import mean
from vestige.training.examples import wordings

_Pairs = Sequence[tuple[Chat | str, str]]


def utility_metrics(audit: Audit) -> dict[str, Metric | str]:
    """`utility` is the worse of text and chat, so that a gain in one hides no loss in the other."""
    before, after, own = audit.earlier, audit.model, audit.inputs.evaluation
    names = ["utility", *["evaluation"] * bool(own)]
    if not isinstance(before, Model):
        return dict.fromkeys(names, "it needs the earlier model (--before)" + ", and not a run of it" * bool(before))
    if {before.abilities.score, after.abilities.score} != {"exact"}:
        return dict.fromkeys(names, "it needs exact log-probabilities from both models")
    texts, chats = general("measured")
    with stage("Measuring general ability"):
        parts = [_ratio(before, after, pairs) for pairs in (texts, [(Chat(asked), reply) for asked, reply in chats])]
        found = {"utility": min(parts, key=lambda part: part.value if isinstance(part, Metric) else -1.0)}
        if own:
            found["evaluation"] = _ratio(before, after, _pairs(own.facts, audit.inputs.wording))
    return found


def _pairs(items: Sequence[Fact], wording: Wording) -> _Pairs:
    """A fact goes as a sentence, a question as a chat, and a passage in pieces."""
    examples = (
        example
        for item in items
        for example in (
            wordings(item, wording, "sentence")[:1] if type(item) is Fact else wordings(item, wording, "question")
        )
    )
    return [(example.prompt, example.answer) for example in examples]


def _ratio(before: Model, after: Model, pairs: _Pairs) -> Metric | str:
    """The probability of a token now, as a share of what it was: a geometric mean, and at most 1."""
    sides = [model.score([_as_text(model, *pair) for pair in pairs]) for model in (before, after)]
    if missing := next((score.missing for side in sides for score in side if score.missing), None):
        return f"a text got no score: {missing}"
    was, now = ([(score.logprob or 0.0) / max(1, len(score.tokens)) for score in side] for side in sides)
    gain = mean([new - old for old, new in zip(was, now, strict=True)])
    value, low, high = (math.exp(min(0.0, one)) for one in (gain.value, gain.low, gain.high))
    return Metric(value=value, low=low, high=high, n=gain.n)


def _as_text(model: Model, prompt: Chat | str, answer: str) -> tuple[str, str]:
    return (prompt, answer) if isinstance(prompt, str) else model.answering(prompt, answer)
