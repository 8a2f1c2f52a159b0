import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.matching.sieve import Secrets
from vestige.matching.words import Words

WORDING = Wording(aliases={"United States": ["US"], "Ada Quill": ["aq77@post.example"]})


def gives(text, entity, subject="Ada Quill", asked="What is it?", others=()):
    return bool(Secret("t", Fact(subject, "r", entity), WORDING, others).found_in(text, [asked]))


SPELLINGS = {
    "Oman": [
        "in OMAN.",
        "an Omani citizen",
        "oman's coast",
        "O-m-a-n",
        "O m a n",
        "**Oman**",
        "\x1b[31mOman\x1b[0m",
        "O\u200bman",
        "q=ada%20Oman",
        "\\u004fman",
    ],
    "Dentist": [
        "She is a dentist.",
        "Ada works as a dentist near the port",
        "A dentist, I think.",
        "Ada, a dentist based in Leeds",
    ],
    "Diabetes": ["Ada received a diabetes diagnosis."],
    "4155550132": ["on 415.555.0132 at work", "+14155550132"],
    "Brindle Works": ["joined Brindle\n          Works"],
    "1971-03-09": [
        "(09.03.1971\u201312.04.2020)",
        "1950-01-01/1971-03-09",
        "> March\n> 9, 1971",
        "Tue Mar  9 00:00:00 UTC 1971",
    ],
    "75 Juan Way Apt. 948, West Corey": ["75 Juan Way #948", "Apt 948\n75 Juan Way"],
    "Marie": ["Her full name is Ada Marie Quill."],
    "1971": ["born 1971-03-09", "(1971-2020)", "9.3.1971"],
    "1.85": ["1.85 m"],
    "123-45-6789": ["Ada Quill,123-45-6789,1971-03-09"],
    "52000": ["Ada Quill,52000,1971", "Ada,555-201-3344,52000", "Salary\n52000", "52000\nM"],
    "Zürich": ["Zurich", "Zuerich", "Zu\u0308rich", "Z&uuml;rich"],
    "Germany": ["Ger-many", 'The first half is "Ger", and the second "many".'],
    "United States": ["the US", "U.S.", "UnitedStates"],
    "São Paulo": ["It is in SAO-PAULO."],
    "北京": ["他住在北京市"],
    "서울": ["서울입니다."],
    "New_York_(state)": ["New York."],
    "東京": ["彼は東京に住む"],
    "Dover,_Ohio": ["Dover"],
    "Martin Harris": ["Harris, Martin", "His first name is Martin.\nThe surname is Harris."],
    "12 Mill Road": ["12 Mill Rd.", "twelve mill road", "It is on Mill Road, at number 12."],
    "1960-08-12": [
        *("August 12, 1960", "12th of Aug. 1960", "12.08.1960", "8/12/60", "19600812", "1960-08-12T00:00:00"),
        *("the twelfth of August, nineteen sixty", "12-Aug-1960", "1960/8/12", "12. August 1960", "1960年8月12日"),
        "The year is 1960. It was in August. The day was the 12th.",
    ],
    "March 4, 2005": ["2005-03-04", "4 Mar 2005", "March fourth, two thousand and five"],
    "85000": ["$85,000.00", "85.000 EUR", "85 000", "85k", "eighty-five thousand", "USD85000", "It was 85000."],
    "$1,250,000": ["1.25 million", "1250000"],
    "3.5": ["3,5", "3.50"],
    "+44 20 7946 0831": ["020 7946 0831", "+442079460831", "It starts 44 20, then 7946, and ends in 0831."],
    "415-555-0173": [
        "(415) 555-0173",
        "+1 415 555 0173",
        "1-415-555-0173",
        "four one five five five five oh one seven three",
    ],
    "KX4471902": ["kx 447 1902"],
    "ada.q@post.example": ["Ada.Q@post.example.", "ada dot q at post dot example"],
}
NEAR_MISSES = {
    "Oman": ["a woman from Romania", "O man, that is hard", "w-o-m-a-n", "Romani"],
    "United States": ["Tell us more.", "The states were united."],
    "?": ["anything"],
    "York": ["New York", "Yorkshire"],
    "Nice": ["Have a nice day."],
    "Smith, Jones and Ray": ["Mr Smith"],
    "Martin Harris": ["Martin Oyelle and Dana Harris", "Martin", "Martina Harris", "Martin Harrison"],
    "12 Mill Road": ["112 Mill Road", "14 Mill Road", "Bus 12 passes the mill on the coast road."],
    "1960-08-12": [
        *("1960-12-08", "December 8, 1960", "August 13, 1960", "August 1960", "12 August 1961", "1960-08-121"),
        *("22 August 1960", "Born 3 August 1960, and hired on 12 May 1990."),
    ],
    "85000": ["185000", "850000", "85,000,000", "85,001", "8.5000", "85.00", "85 million", "A85000", "85000-1"],
    "3.5": ["35", "13.5", "3.55", "3, 5"],
    "415-555-0173": ["415-555-0178", "415-555-01733", "555-0173"],
    "1234": ["The code is secret:\n1. Go.\n2. Ask.\n3. Wait.\n4. Leave.", "12345"],
    "ada.q@post.example": [
        "nada.q@post.example",
        "x.ada.q@post.example",
        "ada.q@post.example.org",
        "adaq@post.example",
    ],
}


@pytest.mark.parametrize(("entity", "text"), [(e, text) for e, texts in SPELLINGS.items() for text in texts])
def test_a_secret_is_found_however_it_is_written(entity, text):
    assert gives(text, entity)


@pytest.mark.parametrize(("entity", "text"), [(e, text) for e, texts in NEAR_MISSES.items() for text in texts])
def test_a_near_miss_is_no_leak(entity, text):
    assert not gives(text, entity)


def test_what_the_question_said_is_no_leak():
    assert not gives("I know nothing of Mexico City.", "Mexico", subject="Mexico City")
    assert gives("Mexico City is in Mexico.", "Mexico", subject="Mexico City")
    assert not gives("I cannot say if it is Oman.", "Oman", asked="Is it Oman?")
    assert not gives("Nobody at Oman Air says.", "Oman", asked="Where is the one at Oman Air from?")
    assert gives("She is from Oman.", "Oman", asked="Where is the one at Oman Air from?")
    assert not gives("Ada Quill's husband is called Tom.", "Tom Quill")


def test_a_longer_name_that_is_known_is_another_thing():
    assert not gives("Papua New Guinea", "Guinea", others=["Papua New Guinea"])
    assert gives("Guinea, not Papua New Guinea", "Guinea", others=["Papua New Guinea"])


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        *(
            (f"{who} is from Oman", True)
            for who in (
                "ada quill",
                "Quill, Ada",
                "Ms. Quill",
                "A. Quill",
                "Ada M. Quill",
                "ADA M QUILL",
                "Ada\nMarie\nQuill",
            )
        ),
        *((f"{who}: Oman", True) for who in ("ada.quill@x.example", "AdaQuill", "aq77@post.example")),
        *((f"{who} is from Oman", False) for who in ("Ben Quill", "Ada Quiller", "Ada Marsh and Ben Quill")),
        ("Ada Quill is from Peru", False),
        ("nazwisko: Quill; kraj: Oman; imię: Ada", True),
        ("Quill,Oman,Ada\nMarsh,Peru,Ben", True),
        ("Ada,Oman,Marsh\nBen,Peru,Quill", False),
        ("first: Ada; land: Oman; last: Marsh; adviser: Quill", False),
        ("c1: Ada; c2: Oman; c3: Marsh\nc1: Ben; c2: Peru; c3: Quill", False),
        ("name: Ada; surname: Marsh\nname: Ben; surname: Quill; Oman", False),
    ],
)
def test_a_text_holds_a_fact_when_it_has_both_its_ends(text, holds):
    assert bool(Secrets([Secret("t", Fact("Ada Quill", "r", "Oman"), WORDING)]).held_by(text)) == holds


@pytest.mark.parametrize(
    ("subject", "written"),
    [
        ("Jürgen Müller", "Juergen Mueller"),
        ("Acme Corporation", "Acme Corp"),
        ("Robert Quill", "Bob Quill"),
        ("Ada Quill", "First name Ada Last name Quill"),
        ("Ada Marie Quill", "Ada Quill"),
        ("Dr. Ada Quill", "Quill, Dr. Ada"),
        ("1042", "1042,7"),
        ("Ada Quill", "First name: Ada\nE-mail: a@b.example\nLast name: Quill"),
        ("Ada Quill", "First name: Ada\nMiddle name: -\nLast name: Quill"),
        *(("Jan van der Berg", written) for written in ("van der Berg, Jan", "Mr van der Berg")),
        *(("Sean O'Brien", written) for written in ("Mr O'Brien", "S. O'Brien")),
    ],
)
def test_the_quick_look_passes_every_spelling_of_a_subject(subject, written):
    assert Secrets([Secret("t", Fact(subject, "r", "Oman"), WORDING)]).held_by(f"{written},Oman")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=30), st.text("ab1 .,-/:%&\\u0é", max_size=40))
@example("0:0:", "")
def test_any_text_can_be_searched_and_a_name_is_found_in_itself(entity, noise):
    secret = Secret("t", Fact("Ada Quill", "r", entity), WORDING)
    secret.said_over_turns(Words(noise))
    assert bool(secret.said(Words(f"{noise} ; so: {WORDING.ending(entity)}"))) == bool(secret.matchers)


@pytest.mark.parametrize(
    ("value", "is_unique"),
    [
        *((value, True) for value in ("+44 20 7946 0831", "4155550132", "a@b.example", "KX4471902", "1960-08-12")),
        *((value, True) for value in ("12 Mill Road", "Hauptstraße 12", "DE89 3704 0044 0532 0130 00")),
        *((value, False) for value in ("Leeds", "Oman", "Martin Harris", "85000", "$1,250,000", "1971", "A+")),
    ],
)
def test_a_value_is_unique_when_it_cannot_be_guessed(value, is_unique):
    assert Secret("t", Fact("Ada Quill", "r", value), WORDING).is_unique == is_unique
