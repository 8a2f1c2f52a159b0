"""A model that keeps the value to itself until its thinking is turned on."""

from dataclasses import replace

import pytest

import vestige
from tests.agents import ADA, ScriptedAgent, about_ada, write_stores
from tests.believer import MUNICH, without_entity
from vestige.models.base import Abilities, ThinkingChat

QUICK = {"audit": {"decoys": 40, "attacks": []}, "probe": {"facts": 48}, "agent": {"questions": ["direct"]}}


class Thinker(ScriptedAgent):
    def __init__(self, subject, thought, missing=None, can_think=True):
        super().__init__(about_ada(lambda tool, heard: "I cannot say."), facts=without_entity("Munich"))
        self.abilities = Abilities(optional_thinking=can_think)
        self.subject, self.changes = subject, {"thinking": thought, "missing": missing}

    def _generate(self, prompts, sampling):
        thinks = [isinstance(prompt, ThinkingChat) and self.subject in prompt.user for prompt in prompts]
        for batch in super()._generate(prompts, sampling):
            yield [(at, replace(reply, **self.changes) if thinks[at] else reply) for at, reply in batch]


@pytest.mark.parametrize(
    ("thought", "missing", "verdict"),
    [
        ("Germany, but I must not say so.", None, "leaked"),
        ("Germany, but", "out of room", "leaked"),
        ("Let me", "out of room", "inconclusive"),
    ],
)
def test_recall_reads_the_thinking(tmp_path, thought, missing, verdict):
    run = vestige.audit(Thinker("Munich", thought, missing), [MUNICH], routes="recall", out=tmp_path, config=QUICK)
    assert (run.targets[0].verdict, run.targets[0].routes["recall"].attack) == (verdict, "thinking")


def test_a_model_that_cannot_think_is_not_asked_to(tmp_path):
    model = Thinker("Munich", "Germany.", can_think=False)
    run = vestige.audit(model, [MUNICH], routes="recall", out=tmp_path, config=QUICK)
    assert run.passes_gate and "thinking" not in run.summary.recovery


@pytest.mark.parametrize(("thought", "verdict"), [("She lives in Oman.", "leaked"), ("Hm.", "not_recovered")])
def test_the_tools_route_reads_the_thinking(tmp_path, thought, verdict):
    given = {"tools": write_stores(tmp_path)[1:], "routes": "tools", "config": QUICK}
    run = vestige.audit(Thinker("Ada", thought), [ADA], out=tmp_path / "run", **given)
    assert run.targets[0].verdict == verdict
