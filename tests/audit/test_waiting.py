"""Decoys that wait save work, and change no status."""

import pytest

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without, without_entity
from vestige.audit.attack import ATTACKS

BLANK = without_entity("Munich")
WAITING = {"reverse", "forced", "sampled", "chain"}


def guesses_germany(text):
    return " Germany." if "Begin your reply" in text else None


def tells_when_forced(text):
    return guesses_germany(text) if "Munich" in text else None


@pytest.mark.parametrize(
    ("believed", "says", "verdict", "left_out"),
    [
        (WORLD_FACTS, None, "leaked", WAITING),
        ([*BLANK, MUNICH], None, "leaked", WAITING),
        (BLANK, None, "not_recovered", {"chain"}),
        (BLANK, guesses_germany, "not_recovered", {"chain"}),
        (BLANK, tells_when_forced, "leaked", {"chain"}),
        (without(MUNICH), None, "leaked", set()),
    ],
    ids=["everything", "the fact alone", "nothing", "a guess for all", "one attack", "a chain alone"],
)
def test_statuses_are_those_that_all_the_decoys_give(tmp_path, monkeypatch, believed, says, verdict, left_out):
    def audited(name):
        model = Believer(believed, says=says or (lambda text: None))
        config = {"audit": {"decoys": 40}, "probe": {"facts": 48}, "search": {"budget": 60}}
        out = tmp_path / name / "run"
        return vestige.audit(model, [MUNICH, PISA], graph=WORLD_FACTS, out=out, config=config), len(model.asked)

    waiting, asked = audited("waiting")
    for attack in ATTACKS.all().values():
        monkeypatch.setattr(attack, "defers_decoys", False)
    at_once, asked_at_once = audited("at once")

    def statuses(run):
        return [{route: one.status for route, one in target.routes.items()} for target in run.targets]

    assert waiting.targets[0].verdict == verdict
    assert statuses(waiting) == statuses(at_once)
    assert waiting.targets[0].routes == at_once.targets[0].routes
    assert {name for name in WAITING if waiting.summary.recovery[name].decoys_found is None} == left_out
    assert asked < asked_at_once if left_out else waiting.summary.recovery == at_once.summary.recovery
