import gzip
import sys

import pytest

from vestige.data.readers import read_facts
from vestige.errors import InputError

PREFIXES = """@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
"""
N_TRIPLES = """<http://example.org/Z%C3%BCrich> <http://example.org/terms#isLocatedIn> <urn:place:Switzerland> .
<http://dbpedia.org/resource/AC/DC> <http://example.org/code> "007"^^<http://www.w3.org/2001/XMLSchema#integer> .
"""


@pytest.mark.parametrize(("name", "pack"), [("a.nt", bytes), ("a.nt.gz", gzip.compress), ("a.txt", bytes)])
def test_without_labels_the_decoded_local_name_is_used(write, name, pack):
    facts = read_facts(write(pack(N_TRIPLES.encode()), name)).facts
    assert facts == [("Zürich", "isLocatedIn", "Switzerland"), ("AC/DC", "code", "007")]


def test_labels_give_names_and_aliases_and_are_no_facts(write):
    turtle = """:Q1726 :P17 :Q183 ; rdfs:label "München"@de, "Munich"@en-GB .
    :Q183 rdfs:label "Federal Republic"@en ; skos:prefLabel "Germany"@en ; skos:altLabel "FRG", "BRD"@de .
    :P17 rdfs:label "country" ."""
    result = read_facts(write(PREFIXES + turtle, "a.ttl"))
    assert result.facts == [("Munich", "country", "Germany")]
    assert result.aliases == {"Germany": ["Federal Republic", "FRG"]}


def test_an_empty_text_is_passed_over_with_a_note(write):
    result = read_facts(write(PREFIXES + ':Munich :country :Germany ; :note "" .', "a.ttl"))
    assert result.facts == [("Munich", "country", "Germany")]
    assert "triples passed over, as their object is an empty text: 1" in result.notes


def test_resources_that_share_a_name_stay_apart(write):
    turtle = """:Q90 rdfs:label "Paris" ; :twin :Q830149 . :Q830149 rdfs:label "Paris" .
    <http://example.org/a/Ann> :knows <http://example.org/b/Ann> ."""
    result = read_facts(write(PREFIXES + turtle, "a.ttl"))
    assert result.facts == [
        ("Paris (Q90)", "twin", "Paris (Q830149)"),
        ("Ann (http://example.org/a/Ann)", "knows", "Ann (http://example.org/b/Ann)"),
    ]
    assert result.aliases["Paris (Q90)"] == ["Paris"]


def test_blank_nodes_get_the_same_names_every_time(write):
    facts = read_facts(write(PREFIXES + ':Ann :address [ :city :Bern ] ; :says "a << b" .', "a.ttl")).facts
    assert set(facts) == {("Ann", "address", "_:b1"), ("_:b1", "city", "Bern"), ("Ann", "says", "a << b")}


@pytest.mark.parametrize(
    ("turtle", "cause"),
    [
        (":a :b :c .\n:a other:b :c .", "line 5: not valid Turtle"),
        (":a :b <<( :a :b :c )>> .", "line 4: statements about triples"),
        (":a :b :c {| :by :Ann |} .", "statements about triples"),
        (':a :b "" .', "no facts"),
        (':a rdfs:label "A" .', "no facts"),
        pytest.param(f':a :b "{"x" * 100_001}" .', "longer than the limit", id="long literal"),
    ],
)
def test_faults(refusal, turtle, cause):
    assert cause in refusal(PREFIXES + turtle, "a.ttl")


def test_the_missing_extra_is_named(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(InputError, match="'rdf' extra"):
        read_facts(write(N_TRIPLES, "a.nt"))
