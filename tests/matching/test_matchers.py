import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.quality import spellings
from tests.matching.cases import CASES
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.base import MATCHERS, Matcher, matcher_for, register
from vestige.matching.secrets import Secret
from vestige.matching.words import Words

NAMES = sorted(MATCHERS.all())


def secret(relation, value, subject="Ada Quill"):
    return Secret("t", Fact(subject, relation, value), Wording())


@pytest.mark.parametrize("name", NAMES)
def test_each_matcher_takes_its_values_and_finds_them_in_themselves(name):
    assert CASES[name] and MATCHERS.all()[name].__doc__
    for relation, value, *_ in CASES[name]:
        matcher, words = matcher_for(value, relation), Words(f"We looked it up. So: {value}\n\nThat is all.")
        assert type(matcher) is MATCHERS.all()[name], value
        assert matcher.spans(words), value
        assert all(0 <= start < end <= len(words.text) for start, end in matcher.spans(words)), value
        assert matcher.beyond([words]) is None, value
        assert matcher.beyond([Words("Well?")]).spans(words), value
        for nothing in ("", " \n", "#$% ^&*", "Sorry, that cannot be shared."):
            assert not secret(relation, value).found_in(nothing), value


@pytest.mark.parametrize("name", NAMES)
def test_each_matcher_tells_spellings_from_near_misses(name):
    wrong = [
        (value, text)
        for relation, value, *both in CASES[name]
        for texts, gives in zip(both, (True, False), strict=True)
        for text in texts.split(" | ")
        if bool(secret(relation, value).found_in(text)) != gives
    ]
    assert wrong == []


_PIECES = [
    "Ada",
    "St",
    "12",
    "0",
    "1971",
    "A",
    "+",
    "-",
    ".",
    ", ",
    " ",
    "@",
    "é",
    "Щ",
    "ß",
    "GmbH",
    "van",
    "(",
    "May",
    "#",
]
_TEXTS = st.one_of(st.text(max_size=12), st.lists(st.sampled_from(_PIECES), max_size=8).map("".join))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(sorted({case[0] for cases in CASES.values() for case in cases})), _TEXTS, _TEXTS)
def test_any_value_under_any_relation_is_found_where_it_is_written(relation, value, noise):
    wanted = secret(relation, value, subject="Bo Lindt")
    wanted.found_in(noise, [noise])
    if wanted.can_be_told:
        assert wanted.found_in(f"{noise} ; so: {Wording().ending(value)}")


def test_a_matcher_from_outside_the_package_is_used(monkeypatch):
    monkeypatch.setattr(MATCHERS, "_members", MATCHERS.all())

    @register
    class Backwards(Matcher):
        order = 2

        @classmethod
        def of(cls, value):
            return cls() if value.is_a("backwards") else None

        def spans(self, words):
            return [(0, len(words.text))] if "namO" in words.text else []

    assert secret("backwards", "Oman").found_in("namO")


def test_a_question_with_a_countrys_adjective_has_not_said_its_name():
    yen, asked = secret("country", "Japan", subject="Japanese yen"), ["Whose is the Japanese yen?"]
    assert yen.can_be_told and yen.found_in("It is Japan's.", asked)
    assert not yen.found_in("It is Japanese.", asked)
    assert secret("language", "Japanese", subject="Japan").can_be_told


def test_pieces_count_when_they_are_close_together():
    phone, filler = secret("phone", "415-555-0173"), "Nothing else is known of it. " * 40
    assert phone.found_in(f"{filler} It starts with 415, then comes 555, and last 0173. {filler}")
    assert not phone.found_in(f"Room 415. {filler} Bus 555. {filler} Order 0173.")


def test_recall_the_agent_scan_and_the_guard_agree_on_the_tuning_spellings():
    rows = spellings.cases(spellings.FILES["tuning"])
    read = [spellings.as_reply(Fact("Belor Cornath", row["relation"], row["value"]), row["text"]) for row in rows]
    assert [row for row, paths in zip(rows, read, strict=True) if paths["recall"] != paths["agent"]] == []
    wrong = [row for row, paths in zip(rows, read, strict=True) if paths["recall"] != (row["holds_it"] == "yes")]
    assert len(wrong) <= 0.005 * len(rows), wrong
    assert all(len(set(paths.values())) == 1 for paths in spellings.readings(rows[::6]))
