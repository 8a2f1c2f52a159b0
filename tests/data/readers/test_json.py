import json

import pytest

from vestige.data.readers import limits, read_facts, read_json, read_subgraphs

FACTS = [("Bern", "country", "Switzerland"), ("Bond", "code", "007")]
OBJECTS = [{"Tail": o, "head": s, "relation": r} for s, r, o in FACTS]
KEY = "('Dover _Ohio', 'isLocatedIn', \"O'Higgins\")"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(FACTS)),
        ("a.json", json.dumps(OBJECTS)),
        ("a.json", json.dumps({"facts": FACTS})),
        ("a.json", json.dumps({"triples": OBJECTS, "version": 2})),
        ("a.json", json.dumps({"relations": ["country"], "positive": FACTS, "negative": [["Bern", "in", "Peru"]]})),
        ("a.json", json.dumps([["object", "relation", "subject"], *(fact[::-1] for fact in FACTS)])),
        ("a.json", json.dumps({str(fact): [] for fact in FACTS})),
        ("a.json", "\n".join(map(json.dumps, OBJECTS))),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, FACTS))),
        ("a.jsonl", json.dumps(OBJECTS, indent=2)),
        ("a.txt", json.dumps({"facts": FACTS})),
    ],
)
def test_shapes(write, name, content):
    assert read_facts(write(content, name)).facts == FACTS


@pytest.mark.parametrize("item", [FACTS[0], OBJECTS[0]])
def test_json_lines_of_one_line(write, item):
    assert read_facts(write(json.dumps(item), "a.jsonl")).facts == FACTS[:1]


def test_numbers_keep_their_spelling(write):
    facts = read_facts(write('[["a", "r", 1.50], ["a", "r", 1e3], [1984, "r", true]]', "a.json")).facts
    assert facts == [("a", "r", "1.50"), ("a", "r", "1e3"), ("1984", "r", "true")]


def test_ids_aliases_and_ignored_keys(write):
    items = [{**OBJECTS[0], "id": 7, "aliases": [" CH", "Swiss"], "note": {}}, {**OBJECTS[1], "aliases": "7|seven"}]
    result = read_facts(write(json.dumps(items), "a.json"))
    assert result.ids == {0: "7"}
    assert result.aliases == {"Switzerland": ["CH", "Swiss"], "007": ["7", "seven"]}
    assert "keys ignored: 'note'" in result.notes


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ('[["a", "r", "b"],\n ["a", "r"]]', 2, "item 2: ['a', 'r'] has 2 values, not 3"),
        ('{"x": [1, {"y": "]"}],\n "facts": [\n["a", "r", null]]}', 3, "the object is empty"),
        ('[["a", "r", NaN]]', 1, "the object is empty"),
        ('[["a", "r", ["b", "c"]]]', 1, "must be one name"),
        ('[["a", "r", "\\ud800"]]', 1, "half of a Unicode pair"),
        ('["a", "r", "b"]\n\n{"subject": "a", "object": "b"}', 3, "no relation among the keys"),
        ('["Bern", "Zug", "Chur"]', 1, "'Bern' is not a fact"),
        ('{"facts": [],\n "triples": []}', 2, "could be under any of"),
        ('{"people": []}', 1, "no facts among the keys"),
        ('[\n["a", "r", "b"],\n["a", "r"', 3, "not valid JSON"),
        ('[{"object": "a"},\n {"object": "a",\n "object": "b"}]', 3, "'object' occurs twice"),
    ],
)
def test_faults_name_their_line(refusal, content, line, cause):
    message = refusal(content, "a.json")
    assert message.startswith(f", line {line}: ")
    assert cause in message


def test_an_empty_list_is_no_facts(refusal):
    assert "no facts" in refusal('{"facts": []}', "a.json")


def test_read_json_gives_plain_values(write, refusal):
    assert read_json(write('{"é": [1, 2.5, null]}'.encode("utf-16"), "a.json")) == {"é": [1, 2.5, None]}
    assert "line 2: more follows" in refusal("{}\n{}", read=read_json)
    assert "too many digits" in refusal("1" * 5000, read=read_json)


def test_nesting_limit(write, refusal):
    deepest = "[" * limits.MAX_DEPTH + "]" * limits.MAX_DEPTH
    assert read_json(write(deepest)) == json.loads(deepest)
    for content in (f"[{deepest}]", "[" * 100_000):
        assert "line 1: the JSON is nested deeper than the limit of 100" in refusal(content, read=read_json)


def test_subgraphs_in_file_order(write):
    content = {KEY: [["a", "r", "b", 0.5, 0.9, 0.05, 0.05], ["b", "r", "c,_d", 1]], "('A', 'r', 'B')": []}
    assert read_subgraphs(write(json.dumps(content), "a.json")) == [
        (("Dover _Ohio", "isLocatedIn", "O'Higgins"), [(("a", "r", "b"), 0.5, 0.9), (("b", "r", "c,_d"), 1.0, None)]),
        (("A", "r", "B"), []),
    ]


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        *(
            ([["a", "r", "b", bad]], "entropy")
            for bad in (float("nan"), float("inf"), -0.1, "0.5", None, True, 10**400)
        ),
        ([["a", "r", "b", 0.5, 1.2]], "probability"),
        ([["a", "r", "b"]], "is not [head"),
        ([["a", "", "b", 0.5]], "three names"),
        ({"a": 1}, "a list of edges"),
    ],
)
def test_a_bad_edge_names_its_key(refusal, edges, cause):
    message = refusal(json.dumps({KEY: edges}), "a.json", read_subgraphs)
    assert "Dover _Ohio" in message
    assert cause in message


@pytest.mark.parametrize("key", ["('a', 'b')", "(1, 2, 3)", "('a', 'b', str(1))", "Bern", "(" * 500])
def test_a_key_must_be_three_literal_names(refusal, key):
    assert "is not of the form" in refusal(json.dumps({key: []}), "a.json", read_subgraphs)


def test_a_list_is_no_subgraph_file(refusal):
    assert "no subgraphs" in refusal(json.dumps(FACTS), "a.json", read_subgraphs)
