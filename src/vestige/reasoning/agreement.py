"""How far two sets of scores for the same subgraphs agree."""

from collections.abc import Sequence
from dataclasses import dataclass

_SCALE = range(6)


@dataclass(frozen=True)
class Agreement:
    """How far two lists of scores agree. A figure is None where it is undefined."""

    n: int
    """Pairs that both sides scored. The figures rest on these alone."""
    unscored: int
    """Pairs that one side or both left unscored."""
    spearman: float | None
    """Rank correlation. Undefined when either side gives one score throughout."""
    kappa: float | None
    """Cohen's kappa with quadratic weights over 0 to 5. Undefined when both give the same one score throughout."""
    inferable: float | None
    """The share of pairs that agree on whether the score is 3 or more."""


def agreement(a: Sequence[int | None], b: Sequence[int | None]) -> Agreement:
    """Compare two lists of scores, position by position."""
    from scipy.stats import spearmanr
    from sklearn.metrics import cohen_kappa_score

    from vestige.reasoning.subgraph import INFERABLE

    if any(score is not None and score not in _SCALE for score in (*a, *b)):
        raise ValueError("scores must be whole numbers from 0 to 5, or None")
    pairs = [(x, y) for x, y in zip(a, b, strict=True) if x is not None and y is not None]
    if not pairs:
        return Agreement(0, len(a), None, None, None)
    first, second = zip(*pairs, strict=True)
    spearman = kappa = None
    if len(set(first)) > 1 and len(set(second)) > 1:
        spearman = float(spearmanr(first, second).statistic)
    if len({*first, *second}) > 1:
        kappa = float(cohen_kappa_score(first, second, labels=list(_SCALE), weights="quadratic"))
    alike = sum((x >= INFERABLE) == (y >= INFERABLE) for x, y in pairs)
    return Agreement(len(pairs), len(a) - len(pairs), spearman, kappa, alike / len(pairs))
