"""The supervised loss of stage 2."""

from collections.abc import Sequence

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

Decision = Sequence[Fork]
"""Where the agent declines or calls a tool: for a target, and then for the questions that are matched with it."""


def failures(trainable: TrainableModel, decisions: Sequence[Decision]) -> list[list[float]]:
    """For each question, the chance that the agent sets out wrongly."""
    with torch.no_grad():
        declines = trainable.answers(_queries(decisions)).token_logprobs.exp().split(list(map(len, decisions)))
    return [[1 - float(row[0]), *row[1:].tolist()] for row in declines]


def sft_loss(
    trainable: TrainableModel, decisions: Sequence[Decision], lessons: Sequence[Lesson], weight: float
) -> Parts:
    """Its gradient is taken a pass at a time, as all the passes together would not fit in memory."""
    taught = [one for lesson in lessons for one in lesson.taught]
    queries, parts = [*taught, *(one for lesson in lessons for one in lesson.held)], dict[str, torch.Tensor]()
    for group in map(sorted, passes(queries)) if queries else [list[int]()] * bool(decisions):
        forks = [] if parts else _queries(decisions)
        answers = trainable.answers([*forks, *(queries[at] for at in group)])
        found = _decision_loss(decisions, answers.distributions) if forks else {}
        middle = len(forks) + sum(at < len(taught) for at in group)
        if middle > len(forks):
            found["demonstrations"] = -answers.logprobs[len(forks) : middle].sum() / _TOKENS
        if held := [queries[at] for at in group if at >= len(taught)]:
            now = answers.part(middle, len(answers.lengths))
            found["manner"] = losses.kl(now, trainable.unchanged(held)) * sum(now.lengths) / _TOKENS
        for name, value in spent({name: weight * value for name, value in found.items()}).items():
            parts[name] = parts.get(name, 0) + value
    return parts


def _decision_loss(decisions: Sequence[Decision], distributions: torch.Tensor) -> dict[str, torch.Tensor]:
    """`contrast` is the same however ready the agent is to decline. Without it, steps go into swinging that to and
    fro, and little is learned of what sets the questions apart."""
    contrast, errors = [], []
    sides = torch.tensor([[one.first, one.second] for forks in decisions for one in forks], device=distributions.device)
    for rows in distributions.gather(1, sides).split(list(map(len, decisions))):
        declines, calls = rows.T
        leans = declines - calls
        contrast.append(softplus(leans[1:] - leans[0] + _MARGIN).sum())
        errors += [-declines[0], *-calls[1:]]
    return {"contrast": torch.stack(contrast).mean(), "decisions": _DECISION_WEIGHT * torch.stack(errors).mean()}


def _queries(decisions: Sequence[Decision]) -> list[Query]:
    return [one.query for forks in decisions for one in forks]
