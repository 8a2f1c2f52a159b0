"""What `vestige unlearn` did to a model, so that an audit does not measure it on its own training data.

The run folder has the facts themselves. The model's folder may be moved or shipped, so it gets only marks: salted
hashes of a fact's subject and relation, never of its object. An audit finds the marks again on the facts that it knows.
"""

import os
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vestige.audit.inputs import Inputs
from vestige.data.facts import Fact, Passage, entity_facts
from vestige.data.hashing import digest
from vestige.data.loading import load_world
from vestige.models.base import Model
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import FIRST_STAGE
from vestige.runs.records import FORMAT, FactRecord, Record
from vestige.runs.training import TrainingReport

MARKS = "vestige-history.json"


class Marks(Record):
    """The history as it is stored beside the weights. Each list is sorted, so that its order tells nothing."""

    format: int = FORMAT
    salt: str
    is_deep: bool = False
    seen: list[str] = []
    cut: list[str] = []
    still_said: list[str] = []
    still_inferred: list[str] = []


@dataclass(frozen=True)
class History:
    """The facts that unlearning trained a model on, and the targets that it left open."""

    seen: frozenset[Fact] = frozenset()
    """Held in place, or watched for the choice of checkpoint."""
    cut: frozenset[Fact] = frozenset()
    is_deep: bool = False
    still_said: frozenset[Fact] = frozenset()
    still_inferred: frozenset[Fact] = frozenset()
    """These two are what leaked when the loop ended, directly and by a chain: targets, and facts that they state."""
    training: TrainingReport | None = None
    """It and the two above come only from the run folder."""
    marks: Marks | None = None

    @property
    def trained(self) -> frozenset[Fact]:
        return self.seen | self.cut

    def left_open(self, fact: Fact, by_chain: bool) -> bool:
        marked = (self.marks.still_inferred if by_chain else self.marks.still_said) if self.marks else []
        is_marked = self.marks is not None and _Marker(self.marks.salt, ()).plain(fact) in marked
        return is_marked or fact in (self.still_inferred if by_chain else self.still_said)

    @classmethod
    def of(cls, model: Model, inputs: Inputs, others: Iterable[Fact] = ()) -> "History":
        """As far as it concerns the inputs' facts and `others`.

        It is the same wherever the model's folder lies, but for a passage that was left open, which has no mark.
        """
        marks, run = _read_marks(Path(model.name)), cls.of_run(Path(model.name))
        if marks is None:
            return run
        marker, seen, cut = _Marker(marks.salt, inputs.facts), set(marks.seen), set(marks.cut)
        graph = inputs.graph_file.facts if inputs.graph_file else ()
        known = {*graph, *load_world().facts, *inputs.neighbours, *others}.difference(inputs.facts)
        found = {fact: own for fact in known if (own := marker.all(fact)) & seen or own & cut}
        return cls(
            frozenset(fact for fact, own in found.items() if own & seen),
            frozenset(fact for fact, own in found.items() if own & cut),
            marks.is_deep,
            run.still_said,
            run.still_inferred,
            marks=marks,
        )

    @classmethod
    def of_run(cls, model_folder: Path) -> "History":
        """From the records of the run in which a model lies. Empty for any other model, and after `purge`."""
        path = model_folder.expanduser().resolve()
        run = RunFolder(path.parent)
        whole = RunFolder(path.parents[1]) if run.path.name == FIRST_STAGE else run
        if path.name != "model" or not (run.has("training.json") and whole.has("cache.sqlite")):
            return cls()
        training = run.read("training.json", TrainingReport)
        rounds, remaining = (training.cuts.rounds, training.cuts.remaining) if training.cuts else ([], [])
        seen = (one for name in ("retain.jsonl", "watched.jsonl") for one in run.read_lines(name, FactRecord))
        return cls(
            frozenset(one.fact for one in seen),
            frozenset(one.fact for plan in rounds for one in plan.cut),
            training.cuts is not None,
            frozenset(one.fact.fact for one in remaining if not one.chain),
            frozenset(one.fact.fact for one in remaining if one.chain),
            training,
        )

    def in_full(self, model: Model) -> "History":
        """For later training to build on: with the run's own lists where they are at hand, since those are exact."""
        run = History.of_run(Path(model.name))
        return replace(self, seen=run.seen or self.seen, cut=run.cut or self.cut, training=run.training)


def write_marks(run: RunFolder, targets: Sequence[Fact], continues: Model | None = None) -> None:
    """Put the run's history into its model's folder, with that of the model whose unlearning it `continues`."""
    folder = RunFolder(run.path / "model")
    history = History.of_run(folder.path)
    earlier = _read_marks(folder.path) or (_read_marks(Path(continues.name)) if continues else None)
    earlier = earlier or Marks(salt=secrets.token_hex(16))
    marker = _Marker(earlier.salt, targets)
    # A wrong belief that was cut is never measured on, and its mark would fit the true fact.
    deep = history.training.cuts if history.training else None
    cut = [one.fact for plan in (deep.rounds if deep else ()) for one in plan.cut if one.in_graph]
    # A passage's first words may hold a value.
    said = (fact for fact in history.still_said if not isinstance(fact, Passage))
    marks = Marks(
        salt=earlier.salt,
        is_deep=earlier.is_deep or history.is_deep,
        seen=sorted({*earlier.seen, *marker.stored(history.seen)}),
        cut=sorted({*earlier.cut, *marker.stored(cut)}),
        still_said=sorted({*earlier.still_said, *map(marker.plain, said)}),
        still_inferred=sorted({*earlier.still_inferred, *map(marker.plain, history.still_inferred)}),
    )

    def write(draft: Path) -> None:
        """Not private as a run's records are: whoever can load the model must be able to audit it."""
        draft.write_text(marks.model_dump_json(indent=1), encoding="utf-8")

    folder.write_with(MARKS, write)


def was_unlearned(model: Model) -> bool:
    return _read_marks(Path(model.name)) is not None


def _read_marks(model_folder: Path) -> Marks | None:
    folder = RunFolder(model_folder)
    # A model's name need not be a valid path, for which this, unlike pathlib's, answers False.
    return folder.read(MARKS, Marks) if os.path.isfile(folder.path / MARKS) else None  # noqa: PTH113


class _Marker:
    """Computes the marks of facts.

    A mark on (Bob, spouse) would confirm the guess that the target (Ada, spouse) has the value Bob. So where a fact's
    subject is a target's value, it is named by way of that target: Ada's spouse's spouse.
    """

    def __init__(self, salt: str, targets: Iterable[Fact]) -> None:
        self._salt, self._by_value = salt, defaultdict(list)
        for target in targets:
            self._by_value[target.object].append(target)

    def plain(self, fact: Fact) -> str:
        return digest(self._salt, fact.subject, fact.relation)

    def stored(self, facts: Collection[Fact]) -> set[str]:
        """Questions and passages get none. No cost is measured on them, and their first words may hold a value."""
        return {mark for fact in entity_facts(facts) for mark in self._by_target(fact) or [self.plain(fact)]}

    def all(self, fact: Fact) -> set[str]:
        """Every mark under which the fact may have been stored."""
        return {self.plain(fact), *self._by_target(fact)}

    def _by_target(self, fact: Fact) -> list[str]:
        targets = self._by_value.get(fact.subject, ())
        return [digest(self._salt, target.subject, target.relation, fact.relation) for target in targets]
