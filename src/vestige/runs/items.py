"""The per-item records of a benchmark, format 1."""

from vestige.runs.records import Metric, Record


class Item(Record):
    """One prompt of a benchmark, with a model's reply and its scores."""

    model: str = ""
    """The column of the table."""
    unit: str = ""
    """The person, in RWKU."""
    set: str
    part: str | None = None
    """The adversarial type, in RWKU."""
    with_tools: bool = False
    prompt: str
    reference: str = ""
    reply: str | None = None
    scores: dict[str, float] = {}
    cut: bool = False
    """Whether it was shortened to fit the model's context."""
    missing: str | None = None


class Scored(Record):
    """One model on one unit. It is stored when whole, so that a resumed run needs that model no more."""

    items: list[Item] = []
    figures: dict[str, Metric] = {}
    left_out: dict[str, str] = {}
