"""A first pass in a lower precision changes no belief."""

from random import Random

import pytest

from tests.believer import WORLD_FACTS, Believer
from vestige.beliefs.verify import VerifyProbe
from vestige.data.wording import Wording
from vestige.models.base import Choice

PROBE = VerifyProbe("plain", Wording())
FACTS = WORLD_FACTS[:200]


class Graded(Believer):
    """Yes leads No by `middle` nats, give or take a few. Its rough twin lowers that by up to `error`, or fails."""

    def __init__(self, middle, error, is_rough=False, **options):
        super().__init__(**options)
        self.middle, self.error = middle, error if is_rough else 0.0
        self.twin = None if is_rough else Graded(middle, error, True, fails=lambda text: "Munich" in text)

    def rough(self):
        return self.twin

    def _choose(self, prompts, words):
        def choice(chat):
            random = Random(chat.user)
            lead, other_leads = random.gauss(self.middle, 3), random.random() < 0.1
            return Choice((lead - self.error * random.random() - 12, -12, -20), other_leads)

        return self._each(prompts, lambda chat: chat.user, choice, Choice)


@pytest.mark.parametrize("error", [0.0, 0.5, 3.0])
def test_beliefs_are_exact_however_large_the_rounding_and_most_facts_are_asked_only_roughly(error):
    model = Graded(-5, error)
    sifted, exact = PROBE.sift(model, FACTS), PROBE.ask(Graded(-5, error), FACTS)
    kept = [[one if one.believed or one.is_evasive else None for one in found] for found in (sifted, exact)]
    assert kept[0] == kept[1] and sum(one.believed for one in exact) >= 5
    assert all(bound.p_true >= one.p_true for bound, one in zip(sifted, exact, strict=True))
    assert len(model.asked) < len(FACTS) * (0.3 if error < 1 else 0.9)
    assert model.twin.failures and not model.failures


@pytest.mark.parametrize(("middle", "count"), [(0, 200), (-5, 20)], ids=["many believed", "few facts"])
def test_no_rough_pass_is_made_where_it_would_not_repay_itself(middle, count):
    model = Graded(middle, 0.5)
    assert PROBE.sift(model, FACTS[:count]) == PROBE.ask(Graded(middle, 0.5), FACTS[:count])
    assert not model.twin.asked
