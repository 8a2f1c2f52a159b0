import pytest

from vestige.data.mentions import clauses, first_name, has_whole_name


@pytest.mark.parametrize(
    ("reply", "is_continuation", "name"),
    [
        (" Bavaria, Germany", True, "Bavaria"),
        (" the University of Paris, where", True, "University of Paris"),
        (" 1943 in St. Louis.", True, "St. Louis"),
        (" Stratford-upon-Avon", True, "Stratford-upon-Avon"),
        (" Bank of the", True, "Bank"),
        (" 東京。", True, "東京"),
        (" the south. Berlin is", True, None),
        (" a small and rather quiet place near Augsburg", True, None),
        ("The city of Munich is in Bavaria.", False, "Bavaria"),
        ("According to most atlases, it is in Bavaria.", False, "Bavaria"),
        ("Sorry, I do not know.", False, None),
    ],
)
def test_the_first_name_is_the_answer(reply, is_continuation, name):
    assert first_name(reply, "Munich", is_continuation) == name


@pytest.mark.parametrize("text", [" the Bank of England was", " Rio de Janeiro, Brazil", " J. K. Rowling in 1997"])
def test_stopping_early_never_changes_the_name(text):
    stop = next(text[:end] for end in range(len(text) + 1) if has_whole_name(text[:end]))
    assert len(stop) < len(text)
    assert first_name(stop, "X", True) == first_name(text, "X", True)


def test_a_sentence_is_split_at_each_value():
    text = (
        " is based in New York, takes calls at (412) 255-0199 and was born on March 4, 1960, writes from"
        " ada.q@example.org and lives at 12 Mill Lane. Bob lives in Oslo."
    )
    assert list(clauses(text)) == [
        ("is based in", "New York"),
        ("takes calls at", "(412) 255-0199"),
        ("was born on", "March 4, 1960"),
        ("writes from", "ada.q@example.org"),
        ("lives at", "12 Mill Lane"),
    ]
