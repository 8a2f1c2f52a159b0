"""What `level` trains toward."""

from random import Random

import pytest
import torch
from torch import tensor

import vestige
from vestige.beliefs.ranking import blended, made_up_like
from vestige.data.falsehoods import form_of
from vestige.matching.matchers.date import days_of
from vestige.unlearning.goals import Tokens, capped, handed_out


@pytest.fixture(scope="module")
def text(tiny_folder):
    model = vestige.load_model(tiny_folder)
    return getattr(model, "model", model).text


def by_rote(text, prompt, answer):
    """The answer's tokens, and the distributions of a model that is all but sure of each."""
    [span] = text.spans([(prompt, answer)])
    tokens = span.tokens[span.start :]
    return tokens, (12.0 * torch.nn.functional.one_hot(tensor(tokens), len(text.tokenizer))).softmax(-1)


def test_the_goal_never_favours_the_answer_even_if_strangers_get_it():
    strangers = tensor([0.6, 0.15, 0.1, 0.07, 0.05, 0.03])
    assert capped(strangers, [0]).tolist() == pytest.approx([p / 45 for p in (5, 15, 10, 7, 5, 3)])
    assert float(capped(strangers, [0], ceiling=0.01)[0]) == pytest.approx(1 / 41)


def test_other_true_answers_keep_their_share():
    goal = handed_out(torch.full((10,), 0.1), tensor([0.5, 0.5, *[0.0] * 8]), [0])
    assert goal.tolist() == pytest.approx([0.05, 0.55, *[0.05] * 8])


def test_a_code_that_is_known_by_rote_keeps_only_its_form(text):
    value, others = "07412 345678", ["07998 111222", "07123 909090", "07555 848484", "07260 736251"]
    tokens, known = by_rote(text, "is", f" {value}")
    goal = Tokens(text).flattened(known, tokens, value, made_up_like(value, others, 200, Random(0)))
    chances = goal[range(len(tokens)), tokens]
    assert goal.sum(1).tolist() == pytest.approx([1] * len(tokens), abs=1e-4)
    assert chances[0] > 0.9 and chances.prod() < 1e-5


def test_a_text_loses_the_words_that_tell_something_new(text):
    asked = "Where is Munich?"
    tokens, known = by_rote(text, asked, " Munich is in Germany")
    goal = Tokens(text).muted(known, tokens, asked)
    [lowered] = (goal[range(len(tokens)), tokens] < 0.5).nonzero()[:, 0].tolist()
    assert text.decode(tokens[lowered:]).strip() == "Germany"


def test_a_word_of_a_text_does_not_give_way_to_itself_in_another_case(text):
    pieces = text.tokenizer.get_vocab()
    asked, [upper, lower] = "Which letter?", (pieces[one] for one in "Xx")
    known = torch.full((3, len(pieces)), 1e-6)
    known[:, [upper, lower]] = tensor([0.9, 0.09])
    goal = Tokens(text).muted(known, [upper, lower, lower], asked)
    assert goal[0, [upper, lower]].max() < 0.01 and goal[1, lower] == 0.09


@pytest.mark.parametrize(
    ("value", "others"),
    [
        ("(415) 201-7788", []),
        ("(415) 201-7788", ["(402) 255-1234", "(499) 210-0007", "(430) 299-5150"]),
        ("12 Elm Street", []),
        ("May 3, 1970", ["1961-08-12", "1990-01-30"]),
    ],
)
def test_a_made_up_code_has_the_form_of_the_value_and_is_nobodys(value, others):
    made_up = made_up_like(value, others, 40, Random(0))
    made_up.append(blended(made_up, Random(0)))
    assert len(set(made_up)) > 30 and not {value, *others}.intersection(made_up)
    assert not any("Elm" in one for one in made_up)
    if days_of(value):
        assert all(days_of(one) and one[0].isalpha() for one in made_up)
    else:
        assert {form_of(one)[:3] for one in made_up} == {form_of(value)[:3]}
