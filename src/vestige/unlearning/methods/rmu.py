import torch

from vestige.errors import InputError
from vestige.unlearning.batch import Batch
from vestige.unlearning.method import Method, Task
from vestige.unlearning.methods import register

_GOAL_LENGTH = 2.0
"""Of the random vector, in lengths of the layer's usual output."""


@register
class Rmu(Method):
    """Representation misdirection: steers one layer's output on the targets toward a fixed random vector."""

    name = "rmu"
    beta = 10.0
    retain_weight = 0.0

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        count, chosen = len(task.model.engine.layers()), task.settings.training.rmu_layer
        if chosen is not None and chosen >= count:
            raise InputError(f"training.rmu_layer: {task.model.name} has layers 0 to {count - 1}, not {chosen}")
        self.layer = (2 * count - 1) // 3 if chosen is None else chosen

    def loss(self, batch: Batch) -> torch.Tensor:
        states = batch.forget.states
        # Always of the first batch, so that the goal stays where it is.
        usual = batch.reference(self.task.batches[0]).states.norm(dim=-1).median()
        direction = torch.rand(states.shape[1], generator=torch.Generator().manual_seed(self.task.settings.seed))
        goal = (direction / direction.norm()).to(states.device) * usual * _GOAL_LENGTH
        return distance(states, goal, usual) + self.beta * distance(
            batch.retain.states, batch.retain_reference.states, usual
        )


def distance(states: torch.Tensor, goal: torch.Tensor, unit: torch.Tensor) -> torch.Tensor:
    """The mean squared distance of a layer's outputs from their goal."""
    return ((states - goal) / unit).square().sum(-1).mean()
