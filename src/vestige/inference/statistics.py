"""An interval for a mean of shares. scipy's Wilson interval takes whole counts only."""

import math

_Z = 1.959963984540054


def wilson(rate: float, n: int) -> tuple[float, float]:
    """The 95% Wilson interval of a rate over n units."""
    centre = rate + _Z**2 / (2 * n)
    margin = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
    low, high = ((centre + sign * margin) / (1 + _Z**2 / n) for sign in (-1, 1))
    return min(max(low, 0.0), rate), max(min(high, 1.0), rate)
