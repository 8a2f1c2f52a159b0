"""Read N-Triples and Turtle, naming each resource by its label."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from vestige.data.facts import Fact, FactFile
from vestige.data.readers import limits
from vestige.data.readers.names import Names, add_aliases, clean, distinct_names, keep_shared_labels
from vestige.data.readers.problems import BadEntry, problem
from vestige.data.readers.source import Source
from vestige.errors import missing_extra

_ALT_LABEL = "http://www.w3.org/2004/02/skos/core#altLabel"
_LABELS = ("http://www.w3.org/2004/02/skos/core#prefLabel", "http://www.w3.org/2000/01/rdf-schema#label", _ALT_LABEL)
_NO_RDF_STAR = "statements about triples (RDF-star) are not read; remove them"
_BASE = "file:///"
_ENGLISH, _UNTAGGED, _FOREIGN = range(3)
_QUOTED_TRIPLE = re.compile(
    rb'''(<<)|<[^<>\s]*+>|\#.*|\\.|"""(?:[^"\\]++|\\.|"(?!""))*+"""|"(?:[^"\\\n]++|\\.)*+"'''
    rb"""|'''(?:[^'\\]++|\\.|'(?!''))*+'''|'(?:[^'\\\n]++|\\.)*+'"""
)


class _Literal(NamedTuple):
    """A text in an RDF triple, with the rank of its language."""

    text: str
    language: int


class _Label(NamedTuple):
    """One name of a resource. The best sorts first."""

    is_alternative: bool
    language: int
    kind: int
    text: str


def add_rdf(result: FactFile, source: Source) -> None:
    """Fill `result` from Turtle, of which N-Triples is a subset."""
    result.notes.insert(0, "RDF (Turtle or N-Triples)")
    triples: list[tuple[str, str, str | _Literal]] = []
    labels: dict[str, list[_Label]] = {}
    try:
        for subject, predicate, value in _parse(source):
            if predicate not in _LABELS or not isinstance(value, _Literal):
                triples.append((subject, predicate, value))
            elif value.text:
                label = _Label(predicate == _ALT_LABEL, value.language, _LABELS.index(predicate), value.text)
                labels.setdefault(subject, []).append(label)
        _add_named(result, triples, labels)
    except BadEntry as error:
        raise problem(source.path, str(error)) from error
    if labels:
        result.notes.append(f"label triples give names and are not facts: {sum(map(len, labels.values())):,}")


def _add_named(
    result: FactFile, triples: list[tuple[str, str, str | _Literal]], labels: dict[str, list[_Label]]
) -> None:
    entities = dict.fromkeys(term for subject, _, value in triples for term in (subject, value))
    preferred = {term: _name(term, labels) for term in entities if isinstance(term, str)}
    names = distinct_names(preferred, {iri: _local_name(iri) for iri in preferred if iri in labels})
    relations = {iri: _name(iri, labels) for iri in {predicate for _, predicate, _ in triples}}
    for subject, predicate, value in triples:
        if name := names[value] if isinstance(value, str) else value.text:
            result.facts.append(Fact(names[subject], relations[predicate], name))
    if empty := len(triples) - len(result.facts):
        result.notes.append(f"triples passed over, as their object is an empty text: {empty:,}")
    keep_shared_labels(result, ((names[iri], label) for iri, label in preferred.items()))
    for iri, name in names.items():
        if iri in labels:
            add_aliases(result, name, (label.text for label in labels[iri] if label.language != _FOREIGN))


def _name(iri: str, labels: dict[str, list[_Label]]) -> str:
    best = min(labels.get(iri, ()), key=lambda label: label[:3], default=None)
    return best.text if best and not best.is_alternative else _local_name(iri)


def _local_name(iri: str) -> str:
    if iri.startswith("_:"):
        return iri
    stem = iri.rstrip("/#")
    if "#" in stem:
        local = stem.rpartition("#")[2]
    elif "/resource/" in stem:  # DBpedia and YAGO leave the slash in AC/DC as it is
        local = stem.partition("/resource/")[2]
    else:
        local = stem.rpartition("/" if "/" in stem else ":")[2]
    try:
        return clean(unquote(local, errors="strict")) or iri
    except UnicodeDecodeError:
        return clean(local)


def _parse(source: Source) -> Iterator[tuple[str, str, str | _Literal]]:
    try:
        from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, parse
    except ImportError as error:
        raise missing_extra("rdf", f"Reading {source.path}") from error

    _refuse_quoted_triples(source)
    texts = Names()
    iris: dict[str, str] = {}
    blanks: dict[str, str] = {}

    def resource(term: object) -> str:
        if isinstance(term, BlankNode):  # numbered, since the parser's own ids differ from run to run
            return blanks.setdefault(term.value, f"_:b{len(blanks) + 1}")
        if not isinstance(term, NamedNode):
            raise BadEntry(_NO_RDF_STAR)
        iri = term.value
        return iris.setdefault(iri, iri)

    try:
        for subject, predicate, value, _ in parse(source.data, RdfFormat.TURTLE, base_iri=_BASE):
            if isinstance(value, Literal):
                yield resource(subject), resource(predicate), _Literal(texts[value.value], _rank(value.language))
            else:
                yield resource(subject), resource(predicate), resource(value)
    except SyntaxError as error:
        cause = re.sub(r"^Parser error[^:]*: ", "", error.msg)[:200]
        raise problem(source.path, f"not valid Turtle or N-Triples: {cause}", error.lineno) from error
    except MemoryError as error:  # how the parser refuses a term that overflows its buffer
        raise problem(source.path, limits.FIELD_TOO_LONG) from error


def _rank(language: str | None) -> int:
    if language is None:
        return _UNTAGGED
    return _ENGLISH if language.partition("-")[0] == "en" else _FOREIGN


def _refuse_quoted_triples(source: Source) -> None:
    """They have no place in a fact, and are the one thing that the parser nests on its stack."""
    if b"<<" in source.data:
        for token in _QUOTED_TRIPLE.finditer(source.data):
            if token[1]:
                raise problem(source.path, _NO_RDF_STAR, source.line_at(token.start()))
