"""All that unfinished training needs in order to go on, in one file."""

from dataclasses import dataclass, field

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from vestige.errors import InputError
from vestige.runs.folder import RunFolder
from vestige.runs.records import Triple
from vestige.runs.training import AgentCheck, Check, CutPlan

CHECKPOINT = "checkpoint.safetensors"
_GROUPS = ("weights", "kept", "optimiser")


class Finding(BaseModel):
    """A text that led the model up to a fact's value: as the reply to what was `asked`, or on its own."""

    fact: tuple[str, str, str]
    asked: str | None = None
    before: str
    value: str


class Round(CutPlan):
    """All that a round's plan is made from."""

    chains: list[tuple[Triple, list[Triple]]] = []
    """Each that the cut is to break, after the target to which it leads."""
    findings: list[Finding] = []
    named: list[str] = []
    """The people whose names it still offers."""
    weakened: list[Triple] = []
    """The held facts of which the model had become less sure."""
    slipped: list[int] = []
    """Which of the things that the model said of other people it has grown less sure of."""

    @property
    def gives_away(self) -> bool:
        """Whether a target, a cut fact or a deleted name still comes out."""
        return bool(self.leaking or self.findings or self.named)


class Progress(BaseModel):
    """How far training has got, and what it has measured."""

    stages: int = 0
    """Those that are finished."""
    step: int = 0
    """Within the present stage."""
    curves: dict[str, list[float | None]] = {"loss": []}
    checks: list[Check | AgentCheck] = []
    kept: Check | AgentCheck | None = None
    stopped: str | None = None
    carried: dict[str, float] = {}
    rounds: list[Round] = []

    @property
    def steps(self) -> int:
        return len(self.curves["loss"])


@dataclass
class Checkpoint:
    """The weights, the optimiser's state and the progress of unfinished training."""

    progress: Progress = field(default_factory=Progress)
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    kept: dict[str, torch.Tensor] = field(default_factory=dict)
    """The weights at `progress.kept`."""
    optimiser: dict[str, torch.Tensor] = field(default_factory=dict)

    def write(self, folder: RunFolder) -> None:
        tensors = {f"{group}/{name}": value for group in _GROUPS for name, value in getattr(self, group).items()}
        notes = {"progress": self.progress.model_dump_json()}
        folder.write_with(CHECKPOINT, lambda draft: save_file(tensors, draft, notes))

    @classmethod
    def read(cls, folder: RunFolder) -> "Checkpoint":
        path = folder.path / CHECKPOINT
        try:
            with safe_open(path, "pt") as file:
                found = cls(Progress.model_validate_json((file.metadata() or {}).get("progress", "")))
                for key in list(file.keys()):
                    group, name = key.split("/", 1)
                    getattr(found, group)[name] = file.get_tensor(key).clone()
        except (SafetensorError, ValidationError) as error:
            raise InputError(f"{path} is damaged. Delete it to train from the start.") from error
        return found
