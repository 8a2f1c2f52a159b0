"""What `vestige unlearn` did to a model, so that an audit does not measure it on its own training data."""

from dataclasses import dataclass
from pathlib import Path

from vestige.data.facts import Fact
from vestige.models.base import Model
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import FIRST_STAGE
from vestige.runs.records import FactRecord
from vestige.runs.training import DeepReport, TrainingReport


@dataclass(frozen=True)
class History:
    seen: frozenset[Fact] = frozenset()
    """The facts that were held in place, or watched for the choice of checkpoint."""
    training: TrainingReport | None = None

    @classmethod
    def of(cls, model: Model) -> "History":
        """It is known only while the model lies in its run folder."""
        return cls.of_folder(Path(model.name))

    @classmethod
    def of_folder(cls, path: Path) -> "History":
        path = path.expanduser().resolve()
        run = RunFolder(path.parent)
        whole = RunFolder(path.parents[1]) if run.path.name == FIRST_STAGE else run
        if path.name != "model" or not (run.has("training.json") and whole.has("cache.sqlite")):
            return cls()
        records = [one for name in ("retain.jsonl", "watched.jsonl") for one in run.read_lines(name, FactRecord)]
        return cls(frozenset(Fact(*one.triple) for one in records), run.read("training.json", TrainingReport))

    @property
    def deep(self) -> DeepReport | None:
        return self.training.cuts if self.training else None

    @property
    def cut(self) -> set[Fact]:
        return {Fact(*one.triple) for plan in (self.deep.rounds if self.deep else ()) for one in plan.cut}

    @property
    def trained(self) -> frozenset[Fact]:
        return self.seen | self.cut
