"""The interface of an unlearning method. The built-in ones are in methods/."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from torch import Tensor

from vestige.data.facts import Fact, Passage, Question
from vestige.data.graph import Graph
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.training.examples import Example, LearningRates
from vestige.unlearning.batch import Batch
from vestige.unlearning.examples import ExampleWriter


class Task(NamedTuple):
    """What a method is asked to do in one round of training."""

    model: LocalModel
    forget: Sequence[Fact]
    retain: Sequence[Fact]
    batches: Sequence[Sequence[Example]]
    """The examples to forget, for each step."""
    graph: Graph
    writer: ExampleWriter
    settings: Settings
    seed: object
    """Differs from round to round."""


class Method(ABC):
    """An unlearning method: a loss with its defaults. A subclass needs only `loss`.

    The config's `[training]` overrides the defaults. The training loop adds a retain term of weight `retain_weight`
    to the loss. One instance serves one round.
    """

    name: ClassVar[str]
    takes: ClassVar[tuple[type[Fact], ...]] = (Fact, Question, Passage)
    """The types of target that it can unlearn."""
    beta = 1.0
    """The loss's own parameter, if it has one."""
    retain_weight = 1.0
    """0 for a loss that has a retain term of its own. Such a loss cannot run without facts to retain."""
    epochs = 10
    learning_rates = LearningRates(small_lora=3e-4, small_full=2e-5, large_lora=1e-5, large_full=1e-6)
    decays = False
    """Whether the learning rate falls to zero over the second half."""
    is_aimed = False
    """The default of `training.aimed`."""
    is_one_step: ClassVar[bool] = False
    """Whether it is a single step of plain gradient descent on the weights themselves, with no adapter."""
    layer: int | None = None
    """The layer whose output each `Answers.states` of a batch holds."""

    def __init__(self, task: Task) -> None:
        self.task, self.beta = task, task.settings.training.beta or self.beta

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """One number to minimise."""

    def extra_examples(self, forget: Sequence[Example], step: int) -> list[Example]:
        """More examples for a step's forward pass, whose answers become `batch.extra`."""
        return []

    def reference_examples(self, forget: Sequence[Example]) -> list[Example]:
        """What else a step puts to the starting model. Naming it here lets it be computed in one pass."""
        return []

    def reads_retain(self) -> bool:
        """Whether the loss itself reads `batch.retain`, which is otherwise empty where the retain term weighs 0."""
        return not self.retain_weight

    def retain_scale(self, batch: Batch, is_aimed: bool) -> float:
        """A factor that brings the added retain term, a mean over tokens, to the scale of the loss."""
        return 1
