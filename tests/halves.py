"""The rounding of bfloat16 products, on any processor and with none of their speed."""

from contextlib import contextmanager
from unittest.mock import patch

from torch.nn.functional import linear


def _rounded(rows, weight, bias=None, halves=False):
    if not halves:
        return linear(rows, weight, bias)
    found = linear(rows.bfloat16().float(), weight.bfloat16().float()).bfloat16().float()
    return found if bias is None else found + bias


@contextmanager
def emulated_halves():
    with (
        patch("vestige.models.local.model.can_halve", lambda *_: True),
        patch("vestige.models.local.cpu.linear", _rounded),
    ):
        yield
