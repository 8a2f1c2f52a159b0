"""Seeded fuzzing of the parsers that read a model's text, or a user's. The readers of facts have their own."""

from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vestige
from tests.agents import toolbox, write_stores
from vestige.agent.protocol import Protocol
from vestige.data.quizzes import quiz
from vestige.data.readers.people import read_people
from vestige.matching.base import Value
from vestige.matching.matchers.amount import Amount
from vestige.matching.matchers.date import days_of
from vestige.models.base import Reply
from vestige.models.calls import split_calls
from vestige.models.conversations import Turn
from vestige.reasoning.rubric import verdict

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def mixed(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=14).map("".join)


CALLS = mixed(
    *(
        "search[",
        "search(",
        "[",
        "]",
        "{",
        "}",
        '"name":',
        '"arguments":',
        '"function":',
        '"a"',
        "1",
        "null",
        ",",
        "\n",
    ),
    *("<tool_call>", "</tool_call>", "<function=f>", "</function>", "<parameter=p>", "</parameter>", '{"name":"f"'),
)


@pytest.fixture(scope="module")
def protocol(tmp_path_factory):
    with toolbox(*write_stores(tmp_path_factory.mktemp("stores"))) as box:
        return Protocol(box.tools, native=False)


@seeded
@given(CALLS)
def test_a_reply_with_no_call_keeps_all_its_words(protocol, text):
    words, calls = split_calls(text)
    assert calls or words == text
    assert all(isinstance(call.name, str) and isinstance(call.arguments, dict | None) for call in calls)
    turn = protocol.read(Turn(text))
    assert turn.calls or turn.text.strip() == text.strip()


@seeded
@given(st.text(st.characters(categories=["L", "N"], include_characters=" -.,"), min_size=1).filter(str.strip))
def test_a_written_call_reads_back(protocol, query):
    arguments = {"query": query.strip()}
    [call] = protocol.read(protocol.write("search", arguments)).calls
    assert (call.name, call.arguments) == ("search", arguments)


@seeded
@given(mixed("Score", "score", ":", " ", "5", "3", "9", "-", ".", "/", "*", "\n", "٣"))
def test_a_verdict_is_a_score_in_the_text_or_none(text):
    score = verdict(Reply(text))
    assert score is None or (0 <= score <= 5 and str(score) in text)


@seeded
@given(
    mixed("1", "31", "02", "1960", "0000", "99999999999", "March", "th", "-", "/", ".", ",", " ", "$", "e", "million")
)
def test_any_text_can_be_read_as_a_date_or_an_amount(text):
    assert len(days_of(text)) <= 2
    matcher = Amount.of(Value(text))
    assert matcher is None or all(amount.is_finite() for amount in matcher.amounts)


@seeded
@given(st.dates(date(1900, 1, 1), date(2099, 1, 1)), st.sampled_from(["%Y-%m-%d", "%d %B %Y", "%m/%d/%Y"]))
def test_a_date_is_read_in_each_spelling(day, spelling):
    assert day in days_of(day.strftime(spelling))


@seeded
@given(
    mixed("we went there with all of them ", "Ada Quill", "1999", ". ", ", ", "in ", "He ", "\\1", "$5"),
    mixed("Ben", " "),
)
def test_a_question_made_from_a_text_has_its_answer_there(text, topic):
    assert all(fact.object in text for fact in quiz(text, topic))


@seeded
@given(mixed("name", "email", "key", "Ada", "a@b.c", ",", ";", '"', "\n", "|", "{", "}", "[", "]", ":"), st.booleans())
def test_a_file_of_names_gives_people_or_a_clear_error(tmp_path_factory, text, is_json):
    path = tmp_path_factory.getbasetemp() / ("names.json" if is_json else "names.csv")
    path.write_text(text, "utf-8")
    with suppress(vestige.InputError):
        assert all(person.label for person in read_people(path))
