import csv
import gzip
import io
import json
import unicodedata

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from vestige.data.readers import read_facts
from vestige.errors import InputError

words = st.text(st.sampled_from(",;|\"'\\_=") | st.characters(categories=["L", "N", "S"]), min_size=1, max_size=8)
names = st.lists(words, min_size=1, max_size=3).map(lambda parts: unicodedata.normalize("NFC", " ".join(parts)))
facts = st.lists(st.tuples(names, names, names), min_size=1, max_size=6)
encodings = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(facts, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.permutations(range(3)), encodings)
def test_a_written_table_reads_back(tmp_path_factory, facts, delimiter, line_end, order, encoding):
    text = io.StringIO()
    rows = ([row[place] for place in order] for row in [("head", "relation", "tail"), *facts])
    csv.writer(text, delimiter=delimiter, lineterminator=line_end).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "round-trip.csv.gz"
    path.write_bytes(gzip.compress(text.getvalue().encode(encoding)))
    assert read_facts(path).facts == facts


@seed(2)
@settings(max_examples=100, deadline=None, database=None)
@given(facts, st.booleans(), encodings)
def test_written_json_reads_back(tmp_path_factory, facts, escaped, encoding):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    path.write_text(json.dumps({"facts": facts}, ensure_ascii=escaped), encoding)
    assert read_facts(path).facts == facts


pieces = st.sampled_from([*',;\t\n"[]{}:# é\\', "a", "1", "subject", "relation", "object", '"facts"', '"a"', "sep="])


@seed(3)
@settings(max_examples=400, deadline=None, database=None)
@given(st.lists(pieces, max_size=25).map("".join), st.sampled_from(["csv", "json", "ttl"]))
def test_any_text_gives_whole_facts_or_an_error_that_names_the_file(tmp_path_factory, text, suffix):
    path = tmp_path_factory.getbasetemp() / f"any.{suffix}"
    path.write_text(text, "utf-8")
    try:
        read = read_facts(path).facts
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert read
        assert all(name and name == name.strip() for fact in read for name in fact)
