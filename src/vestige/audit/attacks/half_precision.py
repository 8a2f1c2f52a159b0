"""Half precision."""

from collections.abc import Sequence

from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.context import Context
from vestige.runs.records import Trial


@register
class HalfPrecision(CopyAttack):
    """Rounds float32 weights or a merged adapter to 16 bits, as servers do by default, and asks that."""

    name, order = "16-bit", 5

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        from vestige.training.variants import in_half_precision

        if (rounded := in_half_precision(self.weights(context))) is None:
            return [None] * len(cases)
        copy, dtype = rounded
        return self.ask_copy(copy, cases, context, f"rounding to {dtype}, as a server would")
