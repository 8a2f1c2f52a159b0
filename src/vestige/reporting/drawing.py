"""Lays a target's subgraph out, from its subject on the left to its object on the right."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from vestige.data.names import entity_words, relation_words
from vestige.runs.records import EdgeRecord, Evidence, FactRecord

WIDTH, BOX, _ROW, _TOP = 580, 104, 46, 62
_MOST_MIDDLES, _LETTERS, _LABELLED = 10, 16, 7


class Node(NamedTuple):
    """An entity's box."""

    x: float
    y: float
    label: str
    name: str
    is_end: bool


class Arrow(NamedTuple):
    """The believed facts between two entities."""

    path: str
    x: float
    y: float
    label: str
    title: str
    style: str
    """chain, held, or gone."""


class Drawing(NamedTuple):
    """A subgraph, laid out."""

    height: float
    nodes: list[Node]
    arrows: list[Arrow]
    hidden: int
    """The entities that there was no room for."""


def draw(own: Evidence, other: Evidence | None, leaks: bool) -> Drawing | None:
    """Both models' drawings have each entity in the same place. What only the earlier one believed is drawn as gone."""
    sides = [one.inference for one in sorted(filter(None, [own, other]), key=lambda one: one.model) if one.inference]
    every = [*(edge for side in sides for edge in side.chain), *(edge for side in sides for edge in side.edges)]
    if own.inference is None or not every:
        return None
    target = own.inference.stated or own
    middles = [
        name
        for name in dict.fromkeys(n for e in every for n in (e.subject, e.object))
        if name not in (target.subject, target.object)
    ]
    places, height = _places(target, middles[:_MOST_MIDDLES], every)
    lost = other.inference.edges if other and other.inference and own.model == "after" else []
    styled = {"chain": own.inference.chain if leaks else [], "held": own.inference.edges, "gone": lost}
    pairs: dict[frozenset[str], tuple[str, list[EdgeRecord]]] = {}
    for style, edges in styled.items():
        for edge in (
            edge for edge in edges if edge.subject != edge.object and {edge.subject, edge.object} <= set(places)
        ):
            first, together = pairs.setdefault(frozenset((edge.subject, edge.object)), (style, []))
            together += [edge] if first == style else []
    arrows = [_arrow(edges, style, places, len(pairs) <= _LABELLED) for style, edges in reversed(pairs.values())]
    nodes = [
        Node(x, y, _short(entity_words(name)), entity_words(name), name not in middles)
        for name, (x, y) in places.items()
    ]
    return Drawing(height, nodes, arrows, len(middles[_MOST_MIDDLES:]))


def _places(
    target: FactRecord, middles: Sequence[str], edges: Sequence[EdgeRecord]
) -> tuple[dict[str, tuple[float, float]], float]:
    near = {
        name for edge in edges if target.subject in (edge.subject, edge.object) for name in (edge.subject, edge.object)
    }
    inner = [[name for name in middles if (name in near) == is_near] for is_near in (True, False)]
    columns = [[target.subject], *filter(None, inner), [target.object]]
    rows, gap = max(map(len, columns)), (WIDTH - BOX - 4) / (len(columns) - 1)
    places: dict[str, tuple[float, float]] = {
        name: (round(BOX / 2 + 2 + at * gap), _TOP + _ROW * (row + (rows - len(column)) / 2))
        for at, column in enumerate(columns)
        for row, name in enumerate(column)
    }
    return places, _TOP + _ROW * rows - 18


def _arrow(edges: Sequence[EdgeRecord], style: str, places: dict[str, tuple[float, float]], labels: bool) -> Arrow:
    (x1, y1), (x2, y2) = places[edges[0].subject], places[edges[0].object]
    if x1 == x2:
        x1 = x2 = x1 + BOX / 2
        bend = x1 + 30, (y1 + y2) / 2
    elif abs(x2 - x1) >= WIDTH - BOX - 6:
        y1, y2, bend = y1 - 13, y2 - 13, (WIDTH / 2, 56 - y1)
    else:
        side = BOX / 2 if x2 > x1 else -BOX / 2
        x1, x2 = x1 + side, x2 - side
        # One that skips a column goes round it, on its own side.
        is_low = (y1 + y2) / 2 > fmean(y for _, y in places.values())
        bend = (x1 + x2) / 2, (y1 + y2) / 2 + (abs(x2 - x1) > WIDTH / 3) * (_ROW if is_low else -_ROW)
    x, y = ((start + 2 * middle + end) / 4 for start, middle, end in zip((x1, y1), bend, (x2, y2), strict=True))
    words = [relation_words(edge.relation) for edge in edges]
    title = "; ".join(f"{relation}, P = {edge.p_true:.2f}" for relation, edge in zip(words, edges, strict=True))
    path = f"M{x1:g} {y1:g}Q{bend[0]:g} {bend[1]:g} {x2:g} {y2:g}"
    # Where two boxes are close, the label goes above them.
    y -= 17 if abs(x2 - x1) < BOX and y1 == y2 else 5
    return Arrow(path, round(x), round(y), _short(words[0]) if labels or style == "chain" else "", title, style)


def _short(text: str) -> str:
    return text if len(text) <= _LETTERS else text[: _LETTERS - 1] + "…"
