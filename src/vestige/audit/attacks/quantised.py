"""Quantisation."""

from collections.abc import Sequence

from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.context import Context
from vestige.runs.records import Trial
from vestige.runs.settings import Settings


@register
class Quantised(CopyAttack):
    """Quantises a copy of the weights, which can round a small update away, and asks that."""

    order = 10

    def __init__(self, bits: int) -> None:
        self.name, self._bits = f"{bits}-bit", bits

    @classmethod
    def configured(cls, settings: Settings) -> list["Quantised"]:
        return [cls(bits) for bits in dict.fromkeys(settings.weights.bits)]

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        from vestige.training.variants import quantised

        copy = quantised(self.weights(context), self._bits)
        return self.ask_copy(copy, cases, context, f"quantising to {self._bits} bits")
