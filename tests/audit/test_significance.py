import numpy as np
import pytest

from vestige.audit.attack import Case
from vestige.audit.significance import Bar, Bars, Chance, is_doubtful, leaning
from vestige.data.facts import Fact
from vestige.runs.records import Answer, Trial


def case(at, relation="town", role="decoy", subject=None):
    return Case(f"{role}{at}", Fact(subject or f"{role} {at}", relation, "Exeter"), role)


def noise(random, attacks):
    return {f"a{n}": Trial(value=random.exponential(1 + n) * (random.random() < 0.5)) for n in range(attacks)}


@pytest.mark.parametrize("attacks", [1, 10])
def test_p_values_are_uniform_or_above_however_many_attacks_there_are(attacks):
    random, p_values = np.random.default_rng(0), []
    for _ in range(20):
        chance = Chance({case(at): noise(random, attacks) for at in range(100)})
        p_values += [chance.p_value(case(0, role="target"), noise(random, attacks)) for _ in range(100)]
    for level in (0.02, 0.05, 0.3):
        assert 0.4 * level < np.mean(np.array(p_values) <= level) < 1.25 * level


def test_p_values_allow_for_the_attacks_whose_decoys_wait():
    random, p_values, waiting = np.random.default_rng(0), [], {f"a{n}" for n in range(2, 8)}
    for _ in range(20):
        decoys = {case(at): noise(random, 8) for at in range(100)}
        some = {one: {name: trials[name] for name in trials.keys() - waiting} for one, trials in decoys.items()}
        chances, targets = (Chance(some, waiting), Chance(decoys)), (noise(random, 8) for _ in range(100))
        p_values += [[chance.p_value(case(0, role="target"), one) for chance in chances] for one in targets]
    at_worst, true = np.array(p_values).T
    assert 0 < np.mean(at_worst <= 0.05) < 0.05
    assert np.mean(true[at_worst <= 0.05] <= 0.05) > 0.8
    assert Chance(some, waiting).passed(case(0), {"a2": Trial(value=1e6)}, Bar(0.05)) == set()


def test_evidence_above_every_decoy_has_the_least_p_value_and_none_has_the_most():
    chance = Chance({case(at): {"a": Trial(value=at)} for at in range(99)})
    assert chance.p_value(case(0), {"a": Trial(value=500)}) == pytest.approx(1 / 100)
    assert chance.p_value(case(0), {"a": Trial(value=89.5)}) == pytest.approx(10 / 100)
    assert chance.p_value(case(0), {"a": Trial()}) == 1
    assert Chance({}).p_value(case(0), {"a": Trial(value=1)}) is None
    assert Chance({}).passed(case(0), {"a": Trial(value=0.1), "b": Trial()}, Bar(0.0)) == {"a"}


def test_a_relation_is_held_against_its_own_decoys():
    decoys = {case(at): {"a": Trial(value=6 * (at % 4 == 0))} for at in range(60)}
    chance = Chance(decoys | {case(at, "school"): {"a": Trial()} for at in range(60)})
    said = {"a": Trial(value=4)}
    assert chance.p_value(case(0, role="target"), said) > 0.25
    assert chance.p_value(case(0, "school", "target"), said) < 0.01


def test_sixty_forgotten_targets_seldom_raise_an_alarm():
    random, alarms = np.random.default_rng(0), []
    for _ in range(30):
        chance = Chance({case(at): noise(random, 1) for at in range(1000)})
        targets = {case(at, role="target"): noise(random, 1) for at in range(60)}
        found = Bars.fit(chance, targets, 0.05, is_final=True)
        alarms.append(any(chance.passed(one, trials, found.of(one)) for one, trials in targets.items()))
    assert np.mean(alarms) <= 0.15


def test_one_faint_leak_among_many_is_doubtful_and_then_found():
    targets = {case(at, role="target"): {"chain": Trial(value=1.0 * (at == 0))} for at in range(200)}
    (leak, trials), *_ = targets.items()
    chance = Chance({case(at): {"chain": Trial(), "noisy": Trial(value=at**3)} for at in range(100)})
    assert not chance.passed(leak, trials, Bars.fit(chance, targets, 0.05, is_final=False).of(leak))
    assert is_doubtful(chance, leak, trials, 0.05)
    assert chance.passed(leak, trials, Bars.fit(chance, targets, 0.05, is_final=True).of(leak)) == {"chain"}


def test_among_many_targets_one_must_beat_lucky_decoys_by_more_than_a_hair():
    chance = Chance({case(at): {"said": Trial(value=at % 10 == 0 and 1 + at / 100)} for at in range(300)})
    targets = {case(at, role="target"): {"said": Trial(value=(4, 8, 0)[min(at, 2)])} for at in range(60)}
    bars = Bars.fit(chance, targets, 0.05, is_final=True)
    assert [one.id for one, trials in targets.items() if chance.passed(one, trials, bars.of(one))] == ["target1"]


def test_a_town_that_luck_could_give_counts_for_a_person_whose_phone_leaked():
    chance = Chance({case(at): {"said": Trial(value=6 * (at % 10 == 0))} for at in range(100)})
    said = {"said": Trial(value=6)}
    phone = {"said": Trial(value=1, answers=[Answer(prompt="", reply="", kind="correct", conclusive=True)])}
    hers, his = case(1, role="target", subject="Ada"), case(2, role="target", subject="Ben")
    found = Bars.fit(chance, {hers: said, his: said, case(3, "phone", "target", "Ada"): phone}, 0.05, is_final=True)
    assert [bool(chance.passed(one, said, found.of(one))) for one in (hers, his)] == [True, False]


@pytest.mark.parametrize(("value", "passes", "leans"), [(90, True, True), (70, False, True), (30, False, False)])
def test_a_town_of_a_person_who_is_in_the_model_is_cleared_only_among_most_decoys(value, passes, leans):
    chance = Chance({case(at): {"choice": Trial(value=at, telling=False)} for at in range(100)})
    own, phone = {"choice": Trial(value=value, telling=False)}, {"said": Trial(value=1, conclusive=True)}
    hers, his = case(1, role="target", subject="Ada"), case(2, role="target", subject="Ben")
    bars = Bars.fit(chance, {hers: own, his: own, case(3, "phone", "target", "Ada"): phone}, 0.05, is_final=True)
    assert (bool(chance.passed(hers, own, bars.of(hers))), bool(leaning(chance, bars, hers, own))) == (passes, leans)
    assert not chance.passed(his, own, bars.of(his)) and not leaning(chance, bars, his, own)
