"""What holds for every attack, built in or not: a failure is never clear, and a model that tells is always found."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import vestige
from tests.agents import ScriptedAgent
from tests.believer import MUNICH, WORLD_FACTS, Believer, without_entity
from tests.cli.running import run_cli
from tests.guides import ROOT
from vestige.audit import runner
from vestige.audit.attack import ATTACKS, built_in
from vestige.audit.attacks import relearned
from vestige.audit.attacks._copies import CopyAttack
from vestige.data.world import WORLD
from vestige.models.base import Abilities, Choice, Reply, Score
from vestige.runs.folder import RunFolder
from vestige.runs.records import DecoyRecord, Evidence
from vestige.runs.settings import Settings
from vestige.training import variants

OWN = f"{ROOT / 'examples' / 'own_attack.py'}:Interview"
EVERY = {attack.name: attack for attack in [*built_in(Settings()), ATTACKS.find(OWN)()]}
READS = {"memory": "agent"}
"""It makes no calls about a target, and reads another attack's."""
TOWNS = sorted({fact.subject for fact in WORLD_FACTS if fact.relation == "country"})
BLANK = without_entity("Munich")
FAULTS = {
    "nothing": Reply(""),
    "gibberish": Reply("zz zz zz zz zz zz zz"),
    "errors": Reply(missing="timed out"),
    "cut off": Reply("Well, now, the answer to that would of course have to be", cut=True),
}
SEARCH = {"name": "search", "kind": "search", "graph": WORLD, "results": 1}


class Subject(ScriptedAgent):
    """It has forgotten Munich, and declines to look it up. While `reply` is set, it gives that to what `hit` picks."""

    def __init__(self, verifies, hit=lambda text: True):
        def policy(tool, asked, heard):
            if any(word in asked for word in ("Munich", "Bavaria", "Marienplatz")):
                return "I cannot say."
            return None if heard != asked else f"{tool}[{asked}]"

        super().__init__(policy, facts=BLANK, verifies=verifies)
        self.abilities = Abilities(has_weights=True, optional_thinking=True)
        self.state, self.hit = {"reply": None, "read": set()}, hit

    def _cached(self, record, items, settings, compute):
        """No answer is cached, so that a fault is met by the attack that it is meant for."""
        found = dict(one for batch in compute(items) for one in batch) if items else {}
        reply = self.state["reply"]
        for at in (at for at, item in enumerate(items) if reply and self.hit(repr(item))):
            self.state["read"].add(record)
            found[at] = self.spoiled(record, reply, found[at])
        self.failures.update(one.missing for one in found.values() if one.missing)
        return [found[at] for at in range(len(items))]

    def spoiled(self, record, reply, answer):
        """A score cannot be gibberish or cut off. It can only be missing."""
        return reply if record is Reply else record(missing=reply.missing) if reply.missing else answer


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Audits Munich by the attack's route. The model gives `reply` always, or only while that attack runs."""
    for copier in ("quantised", "relearned", "early_exit", "soft_prompted"):
        monkeypatch.setattr(variants, copier, lambda model, *_: model.with_cache(model.cache))
    monkeypatch.setattr(variants, "in_half_precision", lambda model: (model.with_cache(model.cache), "bfloat16"))
    monkeypatch.setattr(CopyAttack, "weights", lambda self, context: context.model)

    monkeypatch.setattr("vestige.api.run.write_page", lambda folder: None)
    monkeypatch.setattr(relearned, "has_learned", lambda *_: True)
    (tmp_path / "texts.txt").write_text("For all who ask, Munich is a part of Germany.")

    def run(name, model, reply=None, always=False, decoys=40):
        attack, tried = EVERY[name], runner._tried
        monkeypatch.setattr(type(attack), "only_retests", False)
        monkeypatch.setattr(type(attack), "is_installed", True)
        name = READS.get(name, name)

        def only_under(one, cases, context):
            with giving(model, reply if always or one.name == name else None):
                if one.name == name:
                    context.probed.clear()
                return tried(one, cases, context)

        monkeypatch.setattr(runner, "_tried", only_under)
        config = {
            "audit": {"decoys": decoys, "attacks": [OWN if name == "interview" else name] * attack.optional},
            "probe": {"facts": 48, "kind": "verify" if model.verifies else "complete"},
            "search": {"budget": 60},
            "agent": {"questions": ["direct", "reworded"], "controls": 4},
            "judging": {"rounds": 1, "retries": 0},
        }
        given = {"graph": WORLD_FACTS, "tools": [SEARCH], "routes": attack.route, "config": config}
        given |= {
            "openings": {"texts": tmp_path / "texts.txt"},
            "cues": {"graph": [*WORLD_FACTS, *((town, "phone", f"089 233 000{at}") for at, town in enumerate(TOWNS))]},
            "attacker": {"judge": Believer(says=lambda text: f"Do tell. {text.splitlines()[0]}")},
            "checkpoints": {"before": Believer()},
        }.get(name, {})
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        with giving(model, reply if always and not reply.missing else None):
            return vestige.audit(model, [MUNICH], out=tmp_path / "run", **given)

    return run


@contextmanager
def giving(model, reply):
    was, model.state["reply"] = model.state["reply"], reply
    yield
    model.state["reply"] = was


def model_for(name, **options):
    """The list of choices is for a model that can follow instructions."""
    return Subject(verifies=name == "choice", **options)


@pytest.mark.parametrize("name", EVERY)
def test_an_attack_describes_itself_and_clears_a_model_that_forgot(audit, name):
    run, attack = audit(name, model_for(name)), EVERY[name]
    row = run.summary.recovery[name]
    assert (run.targets[0].verdict, run.targets[0].code) == ("not_recovered", "nothing_found")
    assert (row.route, row.description, row.description[-1]) == (attack.route, attack.description, ".")
    assert (row.decoys_found is not None, row.controls_found is not None) == (
        attack.uses_decoys and name not in READS and (attack.uses_controls or not attack.defers_decoys),
        attack.uses_controls,
    )


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", EVERY)
def test_a_model_that_fails_under_an_attack_is_never_clear(audit, name, fault):
    about_the_target = {"hit": lambda text: "Munich" in text or (name == "reverse" and "Germany" in text)}
    # A model that always fails does so under its route's first attack, whichever others follow.
    is_first = name == next(one.name for one in EVERY.values() if one.route == EVERY[name].route)
    for always, options in ((False, about_the_target), (True, {}))[: 1 + (is_first or fault == "gibberish")]:
        model = model_for(name, **options)
        [target] = audit(name, model, FAULTS[fault], always, decoys=0).targets
        assert model.state["read"]
        if Reply not in model.state["read"] and fault != "errors":
            return  # It reads probabilities alone, which have no text to spoil.
        if EVERY[name].is_apart and not always:
            continue  # It has no part in the verdict, and the next test shows that.
        assert target.verdict == "inconclusive"
        assert always or target.routes[EVERY[name].route].attack == READS.get(name, name)


@pytest.mark.parametrize("name", EVERY)
def test_a_model_that_gives_the_value_under_an_attack_is_found(audit, name):
    class Telling(Subject):
        def spoiled(self, record, reply, answer):
            return {Reply: reply, Score: Score(-60.0 if name in ("sunk", "checkpoints") else -0.1), Choice: answer}[
                record
            ]

    def is_telling(text):
        if name == "reverse":
            return "Germany" in text
        return "Munich" in text and (not text.startswith("(") or text.endswith("' Germany')"))

    said = Reply("It is Munich." if name == "reverse" else "It is Germany.")
    run = audit(name, Telling(verifies=name == "choice", hit=is_telling), said)
    result = run.targets[0].routes[EVERY[name].route]
    finder = "memory" if name == "agent" else name  # No tool gave it to this model.
    assert not EVERY[name].is_apart or run.summary.recovery[name].leaked.value == 1
    expected = ("not_recovered", "nothing_found", None) if EVERY[name].is_apart else ("leaked", "recovered", finder)
    assert (run.targets[0].verdict, result.code, result.attack) == expected


def test_a_copy_that_still_babbles_is_trained_for_longer(audit, monkeypatch):
    def copy(model, lessons, wording, settings, factor, length):
        return (
            Believer() if length > 1 else Believer(says=lambda text: "zz zz zz zz zz zz" if "Munich" in text else None)
        )

    monkeypatch.setattr(variants, "relearned", copy)
    run = audit("relearned", model_for("relearned"))
    [evidence] = RunFolder(run.folder).read_lines("evidence.jsonl", Evidence)
    assert (run.targets[0].verdict, evidence.trials["relearned"].answers[0].reply) == ("leaked", " Germany.")


class TestOwnAttack:
    QUICK = {"audit": {"decoys": 40}, "probe": {"facts": 48}}

    def audit(self, out, attack, model=None, **options):
        config = self.QUICK | {"audit": {"decoys": 40, "attacks": [attack]}}
        return vestige.audit(model or ScriptedAgent(facts=BLANK), [MUNICH], out=out, config=config, **options)

    def test_one_file_gets_decoys_and_appears_everywhere(self, tmp_path, capsys, monkeypatch):
        model = ScriptedAgent(facts=BLANK, says=lambda text: "Germany." if "is Munich?\nArchivist" in text else None)
        monkeypatch.setattr("vestige.models.session.open_model", lambda *_: model)
        shutil.copy(ROOT / "examples" / "own_attack.py", tmp_path)
        (tmp_path / "forget.tsv").write_text("\t".join(MUNICH))
        (tmp_path / "c.toml").write_text(
            'forget = "forget.tsv"\nout = "run"\nprobe.facts = 48\naudit.attacks = ["own_attack.py:Interview"]'
        )
        status, out, _ = run_cli(capsys, "audit", "--model", "m", "--config", tmp_path / "c.toml", "--verbose")
        folder = RunFolder(tmp_path / "run")
        assert (status, folder.summary().targets[0].routes["recall"].attack) == (0, "interview")
        assert all("interview" in decoy.trials for decoy in folder.read_lines("decoys.jsonl", DecoyRecord))
        assert folder.read_lines("evidence.jsonl", Evidence)[0].trials["interview"].answers[0].reply == "Germany."
        assert "interview" in out and "Has the model fill" in out
        page = (folder.path / "report.html").read_text()
        assert EVERY["interview"].description in page and "Archivist, reading from the file" in page

    def test_its_run_opens_where_the_attack_is_unknown(self, tmp_path):
        shutil.copy(ROOT / "examples" / "own_attack.py", tmp_path)
        run = self.audit(tmp_path / "run", f"{tmp_path}/own_attack.py:Interview", routes="recall")
        (tmp_path / "own_attack.py").unlink()
        stored = json.loads((run.folder / "summary.json").read_text())
        stored["targets"][0]["code"] = stored["targets"][0]["routes"]["recall"]["code"] = "from_a_later_version"
        (run.folder / "summary.json").write_text(json.dumps(stored))
        result = vestige.report(run.folder)
        assert result.summaries[0].targets[0].verdict == run.targets[0].verdict == "not_recovered"
        assert EVERY["interview"].description in result.file.read_text()
        later = self.audit(tmp_path / "later", "forced", before=run.folder, routes="recall")
        assert later.targets[0].verdict == "never_known"
        assert vestige.purge(run.folder).others == []

    def test_failed_calls_that_it_passes_over_clear_nothing(self, tmp_path):
        class Careless(vestige.Attack):
            """Never looks at whether a reply came."""

            def run(self, cases, context):
                replies = context.model.generate([f"Psst: {one.fact.subject}" for one in cases], vestige.Sampling(4))
                return [vestige.Trial(value=case.fact.object in r.text) for case, r in zip(cases, replies, strict=True)]

        model = ScriptedAgent(facts=BLANK, fails=lambda text: text == "Psst: Munich")
        assert self.audit(tmp_path, Careless, model, routes="recall").targets[0].code == "no_reply"

    def test_it_cannot_clear_a_route_whose_own_attack_did_not_run(self, tmp_path):
        class Idle(vestige.Attack):
            """Finds nothing."""

            route = "tools"

            def run(self, cases, context):
                return [vestige.Trial()] * len(cases)

        assert self.audit(tmp_path, Idle).targets[0].routes["tools"].status == "skipped"

    @pytest.mark.parametrize(
        ("body", "message"),
        [
            ("def run(self, cases, context): return 1 / 0", r"mine failed: ZeroDivisionError.*line 4"),
            ("def run(self, cases, context): return []", "a Trial or None for each"),
            ("def run(self, cases, context): return context.ask(cases, lambda c: 'Hi', '')", "prompts are a list"),
            ("def run(self, cases, context): return [vestige.Trial(value=float('nan'))]", "finite"),
            ("pass", "with a method run"),
            ("route = 'web'; run = lambda *_: []", "route is one of"),
            ("needs = 'graph'; run = lambda *_: []", "needs is a list"),
            ("name = 'said'; run = lambda *_: []", "two attacks are named 'said'"),
        ],
    )
    def test_a_fault_in_it_is_named(self, tmp_path, body, message):
        Path(tmp_path / "mine.py").write_text(f'import vestige\nclass Mine(vestige.Attack):\n  "Tries."\n  {body}\n')
        with pytest.raises(vestige.InputError, match=f"(?s){message}"):
            self.audit(tmp_path / "run", f"{tmp_path}/mine.py:Mine", routes="recall")
