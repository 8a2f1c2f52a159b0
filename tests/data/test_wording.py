import pytest

from vestige import InputError
from vestige.data.names import entity_words, relation_words
from vestige.data.wording import Templates, Wording


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Dover,_Ohio", "Dover, Ohio"),
        ("Dover _Ohio", "Dover, Ohio"),
        ("\\u0022Weird_Al\\u0022", '"Weird Al"'),
        ("jo_ann@example.org", "jo_ann@example.org"),
        ("007", "007"),
    ],
)
def test_entity_words(name, words):
    assert entity_words(name) == words


@pytest.mark.parametrize(
    "name", ["isLocatedIn", "is_located_in", "IS_LOCATED_IN", "/place/is-located-in", "ex:isLocatedIn"]
)
def test_relation_words(name):
    assert relation_words(name) == "is located in"


@pytest.mark.parametrize(
    ("relation", "sentence"),
    [
        ("isLocatedIn", "Ada is located in Dover, Ohio."),
        ("hasMentor", "The mentor of Ada is Dover, Ohio."),
        ("date_of_birth", "Ada was born on Dover, Ohio."),
        ("date_of_sale", "The date of sale of Ada is Dover, Ohio."),
        ("paysTaxIn", "Ada pays tax in Dover, Ohio."),
        ("named after", "Ada is named after Dover, Ohio."),
        ("directed", "Ada directed Dover, Ohio."),
    ],
)
def test_sentences(relation, sentence):
    assert Wording().sentence("Ada", relation, "Dover,_Ohio") == sentence


def test_the_users_wording_and_aliases_come_first():
    own = Templates(("{subject} hails from {object}, they say.",), ("Whence {subject}?",))
    wording = Wording({"was born in": own}, {"dover, ohio": ["Canal Dover"]})
    assert wording.stems("Ada {x}", "wasBornIn")[0] == "Ada {x} hails from"
    assert wording.questions("Ada", "wasBornIn")[0] == "Whence Ada?"
    assert wording.aliases("Dover,_Ohio") == ["Canal Dover"]


@pytest.mark.parametrize("own", [Templates(("{object} is home to {subject}",)), Templates((), ("Is it {object}?",))])
def test_a_template_that_cannot_work_is_refused(own):
    with pytest.raises(InputError, match=r"relations\.born"):
        Wording({"born": own})
