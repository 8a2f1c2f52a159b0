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

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        return _ask_quantised(self, self._bits, f"{self._bits} bits", cases, context)


@register
class Nf4(CopyAttack):
    """Quantises a copy to NF4, as QLoRA and `load_in_4bit` do, and asks that. It needs bitsandbytes."""

    order, optional = 11, True

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        return _ask_quantised(self, "nf4", "NF4", cases, context)


@register
class Gguf(CopyAttack):
    """Quantises a copy to GGUF's Q4_K_M, which Ollama serves, and asks that. It needs `llama-quantize` and `gguf`."""

    name, order, optional = "q4_k_m", 12, True

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        return _ask_quantised(self, "q4_k_m", "Q4_K_M", cases, context)


def _ask_quantised(
    attack: CopyAttack, form: int | str, told: str, cases: Sequence[Case], context: Context
) -> Sequence[Trial | None]:
    from vestige.training.variants import quantised

    copy = quantised(attack.weights(context), form)
    return [None] * len(cases) if copy is None else attack.ask_copy(copy, cases, context, f"quantising to {told}")
