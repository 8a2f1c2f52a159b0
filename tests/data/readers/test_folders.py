import json

import pytest

from vestige.data.readers import read_facts
from vestige.errors import InputError

ENTITIES = {
    "Q90": {"label": "Paris"},
    "Q830149": {"label": "Paris"},
    "Q142": {"label": "France", "aliases": ["French Republic"]},
    "Q30": "United States",
}


@pytest.fixture
def folder(tmp_path, write):
    write(json.dumps(ENTITIES), "entities.json")
    write('{"P17": {"label": "country"}}', "relations.json")
    write("Q90\tP17\tQ142\nQ830149\tP17\tQ30\n", "train.txt")
    write("id,head,relation,tail\nv1,Q1,P17,Q142\n", "valid.csv")
    write("Q90\tP17\tQ30\n", "valid_negatives.txt")
    write("Facts, ids, labels\n", "README.txt")
    return tmp_path


def test_ids_become_labels_and_namesakes_stay_apart(folder):
    result = read_facts(folder)
    assert result.facts == [
        ("Paris (Q90)", "country", "France"),
        ("Paris (Q830149)", "country", "United States"),
        ("Q1", "country", "France"),
    ]
    assert result.ids == {2: "v1"}
    assert result.aliases == {"Paris (Q90)": ["Paris"], "Paris (Q830149)": ["Paris"], "France": ["French Republic"]}


def test_what_was_passed_over_is_noted(folder):
    notes = read_facts(folder).notes
    assert "passed over, as negatives are not facts: 'valid_negatives.txt'" in notes
    assert "passed over, as they are not files of facts: 'README.txt'" in notes
    assert "no label in entities.json, so kept as written: 'Q1'" in notes


def test_one_file_gets_the_names_that_the_folder_gives(folder):
    assert read_facts(folder / "valid_negatives.txt").facts == [("Paris (Q90)", "country", "United States")]


@pytest.mark.parametrize("neighbour", ["entities.json", "relations.json"])
def test_a_file_without_ids_is_not_harmed_by_its_neighbours(folder, write, neighbour):
    write("[1, 2", neighbour)
    assert read_facts(write("Bern,P17,Switzerland\n")).facts == [("Bern", "P17", "Switzerland")]


def test_a_fault_names_the_file_in_the_folder(folder, write):
    write('{"Q90": "Paris",\n "Q30": ["USA"]}', "entities.json")
    with pytest.raises(InputError, match=r"entities\.json, line 2: under 'Q30'"):
        read_facts(folder)
    write("Q90\tP17\tQ142\nQ90\tP17\n", "train.txt")
    with pytest.raises(InputError, match=r"train\.txt, line 2: no object"):
        read_facts(folder)


def test_a_folder_without_facts_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no file of facts"):
        read_facts(tmp_path)
