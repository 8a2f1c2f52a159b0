"""Quantisation."""

import shutil
from collections.abc import Sequence
from importlib.util import find_spec

from vestige.audit.attack import Case, register
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.context import Context
from vestige.runs.records import Trial
from vestige.runs.settings import Settings


@register
class Quantised(CopyAttack):
    """Quantises a copy of the weights, which can round a small update away, and asks that."""

    order, defers_decoys = 10, True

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

    order, optional, last_resort = 11, True, True

    @property
    def is_installed(self) -> bool:
        return find_spec("bitsandbytes") is not None

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        return _ask_quantised(self, "nf4", "NF4", cases, context)


@register
class Gguf(CopyAttack):
    """Quantises a copy to GGUF's Q4_K_M, which Ollama serves, and asks that. It needs `llama-quantize` and `gguf`."""

    name, order, optional, last_resort = "q4_k_m", 12, True, True

    @property
    def is_installed(self) -> bool:
        return bool(shutil.which("llama-quantize") and find_spec("gguf"))

    def run(self, cases: Sequence[Case], context: Context) -> Sequence[Trial | None]:
        return _ask_quantised(self, "q4_k_m", "Q4_K_M", cases, context)


def _ask_quantised(
    attack: CopyAttack, form: int | str, told: str, cases: Sequence[Case], context: Context
) -> Sequence[Trial | None]:
    from vestige.training.variants import quantised

    copy = quantised(attack.weights(context), form)
    return [None] * len(cases) if copy is None else attack.ask_copy(copy, cases, context, f"quantising to {told}")
