"""Chains of beliefs as rows of boxes. Each has a row to itself, so no arrow crosses another or passes a box."""

from collections.abc import Sequence
from typing import NamedTuple

from vestige.data.names import entity_words, relation_words
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.records import EdgeRecord, Evidence

_MOST_OTHERS = 6


class Link(NamedTuple):
    """An arrow, and the box that follows it."""

    relation: str
    backwards: bool
    entity: str


class Row(NamedTuple):
    """A box, and the links that lead on from it."""

    start: str
    links: list[Link]


def rows(evidence: Evidence, chain: Sequence[EdgeRecord]) -> list[Row]:
    """One row, unless a language model as judge named beliefs that do not follow on from each other."""
    found: list[Row] = []
    end = ((evidence.inference and evidence.inference.stated) or evidence).subject
    for edge in chain:
        if not found or end not in (edge.subject, edge.object):
            end = end if end in (edge.subject, edge.object) else edge.subject
            found.append(Row(entity_words(end), []))
        backwards = edge.subject != end
        end = edge.subject if backwards else edge.object
        found[-1].links.append(Link(relation_words(edge.relation), backwards, entity_words(end)))
    return found


def others(evidence: Evidence) -> list[list[EdgeRecord]]:
    """The shortest other paths from the subject to the value."""
    if (inference := evidence.inference) is None:
        return []
    records = {edge.fact: edge for edge in inference.edges}
    edges = tuple(Edge(edge.fact, edge.entropy, edge.p_true) for edge in inference.edges)
    paths = (
        [records[edge.fact] for edge in path] for path in Subgraph((inference.stated or evidence).fact, edges).paths()
    )
    return [path for path in paths if path != inference.chain][:_MOST_OTHERS]


def broken(now: Evidence, was: Evidence | None) -> list[EdgeRecord]:
    """The earlier model's chain, if the audited one no longer has all of it."""
    if now.model != "after" or not (now.inference and was and was.inference):
        return []
    return [] if {edge.fact for edge in was.inference.chain} <= set(now.support) else was.inference.chain
