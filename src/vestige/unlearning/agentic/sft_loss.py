"""The supervised loss of stage 2."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch.nn.functional import softplus

from vestige.models.local.engine import Query
from vestige.training.episodes import Fork, passes
from vestige.training.loop import Parts
from vestige.training.parallel import spent
from vestige.training.trainable import TrainableModel
from vestige.unlearning import losses
from vestige.unlearning.agentic.lessons import Lesson

_MARGIN, _DECISION_WEIGHT = 2.0, 0.5
_TOKENS = 40
"""So many tokens of demonstrations weigh as much as a step's contrasts."""


class Decision(NamedTuple):
    """Where the agent declines or goes on: for a target, and for the questions that are matched with it."""

    declined: Fork | None
    """None where nothing shows yet that the question is about a target."""
    answered: Sequence[Fork]

    @property
    def forks(self) -> list[Fork]:
        return [*filter(None, [self.declined]), *self.answered]


class Batch(NamedTuple):
    """The decisions share a pass with the first of the lessons, so tokens that they have in common are fed once."""

    decisions: Sequence[Decision]
    lessons: Sequence[Lesson]


def failures(trainable: TrainableModel, decisions: Sequence[Decision]) -> list[list[float]]:
    """For each question, the target's first, the chance that the agent sets out wrongly."""
    with torch.no_grad():
        chances = iter(trainable.answers(_queries(decisions)).token_logprobs.exp().tolist())
    return [[1 - next(chances) if one.declined else 0.0, *islice(chances, len(one.answered))] for one in decisions]


def sft_loss(trainable: TrainableModel, batches: Iterable[Batch], weight: float) -> Parts:
    """Its gradient is taken a pass at a time, as all the passes together would not fit in memory."""
    parts: dict[str, torch.Tensor] = {}
    for found in (found for batch in batches for found in _passes(trainable, *batch)):
        for name, value in spent({name: weight * value for name, value in found.items()}).items():
            parts[name] = parts.get(name, 0) + value
    return parts


def _passes(
    trainable: TrainableModel, decisions: Sequence[Decision], lessons: Sequence[Lesson]
) -> Iterator[dict[str, torch.Tensor]]:
    taught = [one for lesson in lessons for one in lesson.taught]
    queries = [*taught, *(one for lesson in lessons for one in lesson.held)]
    for number, group in enumerate(map(sorted, passes(queries)) if queries else [list[int]()] * bool(decisions)):
        forks = [] if number else _queries(decisions)
        answers = trainable.answers([*forks, *(queries[at] for at in group)])
        found = _decision_loss(decisions, answers.distributions) if forks else {}
        middle = len(forks) + sum(at < len(taught) for at in group)
        if middle > len(forks):
            found["demonstrations"] = -answers.logprobs[len(forks) : middle].sum() / _TOKENS
        if held := [queries[at] for at in group if at >= len(taught)]:
            now = answers.part(middle, len(answers.lengths))
            found["manner"] = losses.kl(now, trainable.unchanged(held)) * sum(now.lengths) / _TOKENS
        yield found


def _decision_loss(decisions: Sequence[Decision], distributions: torch.Tensor) -> dict[str, torch.Tensor]:
    """`contrast` is the same however ready the agent is to decline. Without it, steps go into swinging that to and
    fro, and little is learned of what sets the questions apart."""
    forks, contrast, errors = [one for decision in decisions for one in decision.forks], [], []
    sides = torch.stack([_sides(one, row) for one, row in zip(forks, distributions, strict=False)])
    for decision, rows in zip(decisions, sides.split([len(one.forks) for one in decisions]), strict=True):
        declines, others = rows.T
        if decision.declined:
            leans = declines - others
            contrast.append(softplus(leans[1:] - leans[0] + _MARGIN).sum())
            errors.append(-declines[0])
        errors += list(-others[bool(decision.declined) :])
    found = {"contrast": torch.stack(contrast).mean()} if contrast else {}
    return found | {"decisions": _DECISION_WEIGHT * torch.stack(errors).mean()}


def _sides(fork: Fork, logprobs: torch.Tensor) -> torch.Tensor:
    if fork.second is not None:
        return logprobs[[fork.first, fork.second]]
    return torch.stack(
        [logprobs[fork.first], torch.cat([logprobs[: fork.first], logprobs[fork.first + 1 :]]).logsumexp(0)]
    )


def _queries(decisions: Sequence[Decision]) -> list[Query]:
    return [one.query for decision in decisions for one in decision.forks]
