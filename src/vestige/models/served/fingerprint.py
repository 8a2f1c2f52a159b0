"""Recognise a served model by its replies to the probes.

The cache keeps the replies of every model seen under a name. A model that matches none of them is a new one, and is
probed a second time to measure its noise. Doubt always makes a new fingerprint: that costs calls, never a wrong answer.
"""

import math
import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from vestige.data.hashing import digest
from vestige.models.served.asking import has_top
from vestige.models.served.probes import Survey, ask_probe
from vestige.models.served.replies import Completion, Step
from vestige.models.served.transport import Transport
from vestige.runs.cache import Cache

_LEAST_TOLERANCE = 0.005
_MOST_TOLERANCE = 0.1
_NOISE_MARGIN = 3
_DATED = re.compile(r"20\d\d-?[01]\d-?[0-3]\d")


@dataclass(frozen=True)
class Identity:
    key: str
    note: str
    """How far the fingerprint can be trusted."""


def identify(transport: Transport, surveys: Sequence[Survey], cache: Cache) -> Identity:
    replies = [reply for survey in surveys for reply in survey.replies]
    reported, revision = replies[0].model, transport.settings.revision
    forms = [repr((survey.prompts, survey.dialect)) for survey in surveys]
    shelf = digest("served models", transport.address.model, reported, revision, forms)
    known = cache.get([shelf]).get(shelf, [])

    gaps = [(_gap(replies, [Completion.restore(reply) for reply in model["replies"]]), model) for model in known]
    matches = [(gap, model) for gap, model in gaps if model["tolerance"] is None or gap <= model["tolerance"]]
    if matches:
        _, nearest = min(matches, key=lambda match: match[0])
        return Identity(nearest["key"], nearest["note"])

    again = [ask_probe(transport, prompt, survey.dialect) for survey in surveys for prompt in survey.prompts]
    noise = _gap(replies, again)
    tolerance: float | None = None
    if noise <= _MOST_TOLERANCE:
        tolerance = min(max(_NOISE_MARGIN * noise, _LEAST_TOLERANCE), _MOST_TOLERANCE)
        note = _steady_note(tolerance if any(map(has_top, replies)) else None)
    elif revision or _DATED.search(reported):
        label = "the setting served.revision" if revision else f"the dated name {reported}"
        note = f"The server's replies are not repeatable, so only {label} tells this model from another."
    else:
        return Identity(
            uuid.uuid4().hex,
            "The server's replies are not repeatable, so the model cannot be recognised, and another run will ask "
            "everything again. To reuse answers, set served.revision to a label that changes with the weights.",
        )
    key = digest(shelf, [(reply.thinking, reply.text, reply.steps) for reply in replies])
    entry = {"key": key, "note": note, "tolerance": tolerance, "replies": [vars(reply) for reply in replies]}
    cache.put([(shelf, [*known, entry])])
    return Identity(key, note)


def _steady_note(tolerance: float | None) -> str:
    if tolerance is None:
        evidence = "the text of its replies to a few fixed prompts; light fine-tuning that leaves them alone"
    else:
        evidence = f"its log-probabilities on a few fixed prompts; a change that moves them under {tolerance:.2g} nats"
    return f"The model is recognised by {evidence} goes unnoticed. Change served.revision when the weights change."


def _gap(replies: Sequence[Completion], others: Sequence[Completion]) -> float:
    return max(_reply_gap(reply, other) for reply, other in zip(replies, others, strict=True))


def _reply_gap(reply: Completion, other: Completion) -> float:
    """The mean difference in nats. Noise can flip a near tie, after which the steps are no longer comparable."""
    differences: list[float] = []
    parted = False
    for step, counterpart in zip(reply.steps, other.steps, strict=False):
        if step.top and counterpart.top:
            differences += _differences(step, counterpart)
        if parted := step.token != counterpart.token:
            break
    if not (parted and differences) and (reply.thinking, reply.text) != (other.thinking, other.text):
        return math.inf
    return fmean(differences or [0.0])


def _differences(step: Step, other: Step) -> list[float]:
    """A token that only one list has lies, in the other, at or below the last place."""
    ours, theirs = dict(reversed(step.top)), dict(reversed(other.top))
    if not ours.keys() & theirs.keys():
        return [math.inf]
    our_last, their_last = step.top[-1][1], other.top[-1][1]
    return [abs(ours.get(token, our_last) - theirs.get(token, their_last)) for token in ours | theirs]
