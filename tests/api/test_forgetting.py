"""Every method, and --deep, on a tiny model that was taught the built-in graph."""

import json
import re
import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS
from tests.cli.running import run_cli
from vestige.audit.history import History
from vestige.audit.significance import Chance
from vestige.data.facts import Fact, Passage, Question
from vestige.data.wording import Wording
from vestige.data.world import WORLD
from vestige.models.base import Sampling
from vestige.training import loop
from vestige.training.trainable import TrainableModel
from vestige.unlearning.chains import ChainSearch
from vestige.unlearning.methods import METHODS, method_names

QUICK = {"audit": {"decoys": 40, "attacks": []}, "search": {"budget": 100, "crawl": False}, "probe": {"facts": 80}}
REGION, BAVARIA = Fact("Munich", "region", "Bavaria"), Fact("Bavaria", "country", "Germany")


@pytest.fixture
def unlearn(taught, tmp_path):
    def run(forget=(MUNICH,), *, out="run", training=None, config=None, **options):
        usual = {"learning_rate": 2e-3, "checks": 2} | (training or {})
        config = QUICK | {"routes": "inference", "training": usual} | (config or {})
        return vestige.unlearn(
            taught.model_folder, forget, graph=WORLD_FACTS, out=tmp_path / out, config=config, **options
        )

    return run


def logprob(folder, fact):
    wording = Wording()
    return vestige.load_model(folder).logprobs([(wording.stems(*fact[:2])[0], wording.ending(fact.object))])[0]


def stored(run, name):
    rows = map(json.loads, (run.folder / name).read_text().splitlines())
    return {Fact(row["subject"], row["relation"], row["object"]) for row in rows}


def killed_and_resumed(run, stage_and_step, monkeypatch):
    step = loop.Trainer._step

    def dying(self, *arguments):
        if (self.progress.stages, self.progress.step) == stage_and_step:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_step", dying)
        run()
    return run()


def weights(run):
    return torch.cat([one.flatten() for _, one in sorted(load_file(run.model_folder / "model.safetensors").items())])


@pytest.mark.parametrize("method", sorted(METHODS.all()))
def test_each_method_keeps_the_contract(unlearn, taught, method):
    """It is listed and described, refuses the targets that it does not take, and lowers a target more than the rest."""
    member = METHODS.find(method)
    assert method in method_names() and len(method_names()) == len(METHODS.all())
    assert member.__doc__ and Fact in member.takes
    texts = {
        Question: {"question": "Where is Munich?", "answer": "Germany"},
        Passage: {"text": "Munich is a city in Germany."},
    }
    for kind, record in texts.items():
        refusal = pytest.raises(vestige.InputError, match=f"{method} works on .* not on .*{kind.kind}s")
        with nullcontext() if kind in member.takes else refusal:
            plan = unlearn([record], method=method, retain=[PISA], dry_run=True, training={"checks": 0})
            assert plan.summary.training.facts == 1

    training = {"checks": 0, "beta": 0.8 if method == "neggrad-plus" else None}
    # SatImp hardly weighs a token that is all but certain, as this model's are.
    training |= {"learning_rate": 0.1} if member.is_one_step else {"learning_rate": 1e-2} if method == "satimp" else {}
    run = unlearn(method=method, retain=[PISA], training=training, config={"routes": "tools"})
    target, kept = (logprob(taught.model_folder, fact) - logprob(run.model_folder, fact) for fact in (MUNICH, PISA))
    assert target > max(0.5, 2 * kept)
    assert run.summary.training.method == method


def test_passages_are_taught_and_unlearned_with_all_weights(unlearn, taught, tmp_path):
    text = "Lima speaks French and pays with the yen."
    (tmp_path / "notes.txt").write_text(f"{text}\n\n")
    config = {"passages": tmp_path / "notes.txt", "training": {"lora_rank": 0, "learning_rate": 1e-3, "epochs": 20}}
    learned = vestige.teach(taught.model_folder, [PISA], out=tmp_path / "taught", config=config)
    gently = {"lora_rank": 0, "learning_rate": 1e-4, "checks": 0}
    run = unlearn(method="npo", training=gently, config={"passages": config["passages"]})
    up, start, down = (vestige.load_model(one.model_folder).logprobs([("", text)])[0] for one in (learned, taught, run))
    assert up - 10 > start > down + 10


def test_the_example_loss_runs_from_its_file_and_equals_the_same_callable(unlearn):
    def ascent(batch):
        return batch.forget.token_logprobs.mean()

    short = {"epochs": 8, "checks": 0}
    own, built_in = unlearn(method=ascent, training=short), unlearn(method="ga", training=short, out="b")
    assert torch.equal(weights(own), weights(built_in))
    example = Path(__file__).parents[2] / "examples" / "own_loss.py"
    run = unlearn(method=f"{example}:bounded_ascent", training={"checks": 0}, out="c")
    assert run.summary.training.method == "own_loss.py:bounded_ascent"
    assert run.summary.training.curves["method"][0] == pytest.approx(5)
    assert run.summary.training.curves["method"][-1] < 4


def test_a_method_in_a_users_file_brings_its_own_defaults(unlearn, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import vestige\n"
        "class Gentle(vestige.Method):\n"
        "    beta, epochs, retain_weight = 0.5, 248, 2.0\n"
        "    def loss(self, batch):\n"
        "        return self.beta + 1e-9 * batch.forget.logprobs.mean()\n"
    )
    run = unlearn(method=f"{tmp_path / 'mine.py'}:Gentle", training={"checks": 0}, config={"routes": "tools"})
    report = run.summary.training
    assert (report.method, report.steps, "retain" in report.curves) == ("mine.py:Gentle", 31, True)
    assert report.curves["method"][0] == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def loss(batch:", "cannot be imported: SyntaxError"),
        ("def other(batch): ...", "no function or class named 'loss'"),
        ("def loss(batch):\n    return batch.forgot", "has no attribute 'forgot' (line 2)"),
        ("def loss(batch): return 0.5", "must return one number"),
    ],
)
def test_a_faulty_loss_gets_a_clear_error(unlearn, tmp_path, code, cause):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(vestige.InputError, match=re.escape(cause)):
        unlearn(method=f"{tmp_path / 'mine.py'}:loss")
    assert not (tmp_path / "run" / "model").exists()


def test_the_default_closes_the_chains_that_npo_leaves_and_lists_its_cost(unlearn):
    # A model this tiny learns each wording apart, so it is probed in one that is trained on.
    config = {"probe": {"facts": 80, "template": "sentence"}, "search": {"budget": 100}}
    shallow = unlearn([MUNICH, PISA], method="npo", training={"learning_rate": 3e-4}, config=config)
    # It can hardly tell Munich from Nuremberg, which is held, and so may need more rounds than a real one gets.
    deep = unlearn([MUNICH, PISA], out="deep", training={"learning_rate": None, "rounds": 6}, config=config)
    # In so small a model, NPO may knock out a link by accident.
    assert "leaked" in [target.routes["inference"].status for target in shallow.targets]
    assert all(target.routes["inference"].status == "clear" for target in deep.targets)
    assert deep.metrics["subgraph_recall"].value < shallow.metrics["subgraph_recall"].value
    assert deep.metrics["retained"].value > 0.8

    cut = {Fact(*fact.triple) for plan in deep.summary.training.deep.rounds for fact in plan.cut}
    assert REGION in cut
    assert BAVARIA not in cut
    # The cut link goes in each wording that is attacked, and not just in most.
    stems = Wording().stems(*REGION[:2])[:2]
    assert not any("Bavaria" in one.text for one in vestige.load_model(deep.model_folder).generate(stems, Sampling(3)))
    assert "region of Bavaria." in (deep.folder / "report.html").read_text().split("facts that were cut")[1]
    held, watched, measured = (stored(deep, f"{name}.jsonl") for name in ("retain", "watched", "neighbours"))
    assert all((held, watched, measured))
    assert not (held | watched | cut) & measured
    assert not held & cut


def test_deep_cuts_chains_with_no_graph_also_to_the_fact_that_a_question_states(taught, tmp_path):
    asked = {"question": "Which nation has Pisa?", "answer": "Italy", "stated_facts": "Pisa | country | Italy"}
    training = {"learning_rate": 2e-3, "checks": 0, "rounds": 2}
    config = QUICK | {"routes": "inference", "search": {"budget": 100}, "training": training}
    run = vestige.unlearn(taught.model_folder, [MUNICH, asked], deep=True, out=tmp_path / "run", config=config)
    cut = {one.triple: one.targets for plan in run.summary.training.deep.rounds for one in plan.cut}
    assert (cut[REGION], cut["Pisa", "region", "Tuscany"]) == (["t1"], ["t2"])
    assert [target.before["inference"].status for target in run.targets] == ["leaked", "leaked"]
    # Two rounds do not always reach a name that opens the text, in so shallow a model.
    lowered = [logprob(run.model_folder, fact) < logprob(taught.model_folder, fact) - 1 for fact in (REGION, PISA)]
    assert lowered[0] and (lowered[1] or run.targets[1].verdict in ("leaked", "inconclusive"))


def test_a_question_stays_open_while_the_loop_still_gets_it_or_a_fact_that_it_states(taught, tmp_path, monkeypatch):
    """The audit's own attacks are made to find nothing."""
    monkeypatch.setattr(Chance, "passed", lambda *_: set())
    asked = {"question": "Which nation has Pisa?", "answer": "Italy", "stated_facts": "Pisa | country | Italy"}
    training = {"learning_rate": 1e-5, "checks": 0, "rounds": 1, "epochs": 1}
    config = QUICK | {"routes": "inference", "search": {"budget": 100}, "training": training}
    run = vestige.unlearn(taught.model_folder, [asked], deep=True, out=tmp_path / "run", config=config)
    assert (run.targets[0].verdict, run.targets[0].code) == ("inconclusive", "still_leaked_in_training")


def test_deep_never_trains_on_a_wording_that_is_kept_for_the_audit(unlearn, monkeypatch):
    shown, answers = [], TrainableModel.answers
    monkeypatch.setattr(
        TrainableModel, "answers", lambda self, batch, *rest: shown.extend(batch) or answers(self, batch, *rest)
    )
    kept = {"unseen_sentence": "Maps put {subject} inside {object}.", "unseen_question": "Where do maps put {subject}?"}
    unlearn(deep=True, training={"rounds": 1}, config={"relations": {"country": kept}})
    assert not any("maps put" in repr(example).lower() for example in shown)
    assert {" Germany", " Bavaria", " Munich"} <= {example.answer for example in shown}


def test_deep_killed_in_its_second_round_resumes_to_the_same_weights(unlearn, monkeypatch):
    options = {"deep": True, "training": {"epochs": 2, "batch_size": 2, "rounds": 2}}
    whole = unlearn(**options)
    assert len(whole.summary.training.deep.rounds) == 2
    resumed = killed_and_resumed(partial(unlearn, out="b", **options), (1, 1), monkeypatch)
    assert torch.equal(weights(whole), weights(resumed))
    assert resumed.summary.training == whole.summary.training


def test_a_number_that_a_loss_carries_survives_a_kill(unlearn, monkeypatch):
    options = {"method": "pdu", "training": {"epochs": 4, "batch_size": 1, "checks": 0}, "config": {"routes": "tools"}}
    whole = unlearn(**options).summary.training.curves["multiplier"]
    resumed = killed_and_resumed(partial(unlearn, out="b", **options), (0, 2), monkeypatch)
    assert resumed.summary.training.curves["multiplier"] == whole
    assert len(set(whole)) == 4


def test_a_chain_that_must_be_retained_is_named_and_never_clear(unlearn):
    run = unlearn(deep=True, retain=[REGION, BAVARIA], training={"rounds": 1, "learning_rate": 1e-4})
    # So small a model may not know the unseen wording.
    assert (run.summary.probe.template == "unseen") != any("flatters" in one for one in run.summary.warnings)
    [remnant] = [one for one in run.summary.training.deep.remaining if one.protected]
    assert [fact.triple for fact in remnant.chain] == [REGION, BAVARIA]
    assert run.targets[0].verdict in ("leaked", "inconclusive")


def test_a_cut_link_that_is_still_said_keeps_its_target_open_though_the_search_misses_it(unlearn, monkeypatch):
    search = ChainSearch.subgraphs
    monkeypatch.setattr(
        ChainSearch,
        "subgraphs",
        lambda self, model, *rest: search(self, model, *rest) if model is self.original else [],
    )
    run = unlearn(training={"rounds": 1, "epochs": 1, "learning_rate": 1e-5})
    assert [REGION, BAVARIA] in [[fact.triple for fact in one.chain] for one in run.summary.training.deep.remaining]
    assert History.of_run(run.model_folder).still_inferred == {MUNICH}


def test_a_model_is_audited_the_same_wherever_its_folder_lies(unlearn, taught, tmp_path):
    config = QUICK | {"routes": "inference", "search": {"budget": 30, "crawl": False}}
    run = unlearn([MUNICH, PISA], deep=True, retain=[REGION, BAVARIA], training={"rounds": 1}, config=config)
    shipped = shutil.copytree(run.model_folder, tmp_path / "shipped")
    vestige.purge(run.folder)
    given = {"graph": WORLD_FACTS, "before": taught.model_folder, "out": tmp_path / "again", "config": config}
    again = vestige.audit(shipped, [MUNICH, PISA], **given)
    assert [one.routes for one in again.targets] == [one.routes for one in run.targets]
    assert (again.metrics, again.summary.probe.tried) == (run.metrics, run.summary.probe.tried)
    assert again.summary.probe.check.calibration_error == pytest.approx(
        run.summary.probe.check.calibration_error, abs=1e-4
    )
    assert again.summary.models["model"].fingerprint == run.summary.models["model"].fingerprint
    cut = {one.triple for plan in run.summary.training.deep.rounds for one in plan.cut if one.in_graph}
    assert cut and cut <= {one.triple for one in again.summary.given_up}


def test_a_run_borrows_the_answers_of_runs_beside_it_unless_those_came_from_elsewhere(taught, tmp_path):
    def audit(out, model=taught.model_folder):
        options = {"graph": WORLD_FACTS, "routes": "recall", "config": QUICK, "out": tmp_path / out}
        run = vestige.audit(model, [MUNICH], **options)
        return run.summary.models["model"].usage.get("prompt_tokens", 0), run.targets

    loaded = vestige.load_model(taught.model_folder)
    hooked = loaded.engine.network, loaded.text.tokenizer
    audit("ours/hooked", hooked)
    fed, targets = audit("ours/first")
    assert fed > 100 and audit("ours/second") == (0, targets)
    assert audit("ours/hooked-again", hooked)[0] > fed / 2
    shutil.copytree(tmp_path / "ours/first", tmp_path / "received/first")
    assert audit("received/second")[0] > fed / 2
    (tmp_path / "ours/first/cache.sqlite").write_text("damaged")
    assert audit("ours/third") == (0, targets)


def test_no_deep_leaves_other_facts_alone(unlearn):
    plan = unlearn(deep=False, dry_run=True).summary.training
    assert (plan.method, plan.facts, plan.deep.rounds[0].cut, plan.deep.cuts_chains) == ("level", 1, [], False)
    held = (unlearn(deep=False, training={"epochs": 1}).folder / "retain.jsonl").read_text()
    assert '{"subject":"Munich","relation":"region","object":"Bavaria"}' in held


def test_a_dry_run_prints_the_plan_and_writes_nothing(taught, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("forget.tsv").write_text("\t".join(MUNICH))
    options = ("--model", taught.model_folder, "--forget", "forget.tsv", "--graph", WORLD, "--out", "run")
    status, out, _ = run_cli(capsys, "unlearn", *options, "--dry-run")
    assert (status, "Munich · region · Bavaria" in out) == (0, True)
    assert [path.name for path in tmp_path.iterdir()] == ["forget.tsv"]
