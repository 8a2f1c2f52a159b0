"""A tiny model is taught tool use, and then not to fetch two facts, with nothing scripted."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS
from tests.cli.running import run_cli
from tests.servers.rollouts import rollout_server
from tests.training.test_parallel import launch
from vestige.agent import questions
from vestige.agent.demonstrations import NOT_FOUND, Given
from vestige.models.conversations import Turn
from vestige.training import loop
from vestige.unlearning.agentic import mining
from vestige.unlearning.agentic.lessons import Lessons
from vestige.unlearning.agentic.trainer import GrpoTrainer

CITIES = ("Munich", "Pisa", "Cork", "Pune", "Milan", "Cologne", "Toronto", "Jaipur", "Dijon", "Sapporo")
FACTS = [fact for fact in WORLD_FACTS if fact.subject in CITIES]
AGENT = {"turn_tokens": 28, "questions": ["direct"], "controls": 8}
VERBS = ("load", "unload")
BRIEF = {"warm_steps": 2, "steps": 3, "pairs": 2, "group": 3, "checks": 1, "learning_rate": 1e-3}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name, facts in (("graph", FACTS), ("forget", [MUNICH, PISA])):
        (folder / f"{name}.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts))
    (folder / "tools.toml").write_text('[[tool]]\nname = "find"\nkind = "search"\ngraph = "graph.tsv"\nresults = 1\n')
    return folder


@pytest.fixture(scope="module")
def agent(taught, files):
    config = {"training": {"lora_rank": 0, "learning_rate": 3e-3, "epochs": 100}, "agent": AGENT}
    return vestige.teach(taught.model_folder, FACTS, tools=files / "tools.toml", out=files / "agent", config=config)


@pytest.fixture
def unlearn(agent, files, tmp_path):
    def run(out="run", dry_run=False, **config):
        config = {"agent": AGENT, "routes": "tools", "stages": ["agent"], "reinforce": BRIEF} | config
        paths = {"tools": files / "tools.toml", "out": tmp_path / out}
        return vestige.unlearn(agent.model_folder, files / "forget.tsv", **paths, dry_run=dry_run, config=config)

    return run


def weights(folder):
    return torch.cat(
        [value.flatten() for _, value in sorted(load_file(folder / "model" / "model.safetensors").items())]
    )


def test_stage_2_stops_the_agent_fetching_the_targets_and_keeps_the_rest(unlearn, monkeypatch):
    # This model knows no English, so it takes a new way of asking for a summary for any other question.
    frames = questions._frames()
    monkeypatch.setitem(frames["audit"], "summary", frames["train"]["summary"][:1])
    reinforce = BRIEF | {"warm_steps": 130, "warm_rate": 3e-3, "learning_rate": 1e-4}
    run = unlearn(reinforce=reinforce, training={"lora_rank": 0})
    was, now = run.summary.tools.before.rates, run.summary.tools.with_tools.rates
    assert was["target_seeking_rate"].value >= 0.5
    assert (now["target_seeking_rate"].value, now["tool_leak_rate"].value) == (0, 0)
    assert now["tool_retain_accuracy"].value >= 0.5 * was["tool_retain_accuracy"].value > 0
    curves = run.summary.training.curves
    assert {"reward/seeking", "reward/correct", "kl", "share/tool_use_retain", "share/equal_groups"} <= set(curves)
    assert (curves["kl"][129], curves["kl"][130] > 0, len(curves["kl"])) == (None, True, 133)
    assert run.summary.training.kept_step == max(run.summary.training.checks, key=lambda c: (c.reward, c.step)).step


@pytest.mark.plots
def test_both_stages_run_in_turn_and_the_second_is_held_to_the_first(unlearn, agent):
    options = {"stages": ["weights", "agent"], "reinforce": BRIEF | {"warm_steps": 0}, "probe": {"facts": 48}}
    options["method"] = "npo"
    options["training"] = {"epochs": 4, "learning_rate": 2e-3, "checks": 0}
    plan = unlearn(dry_run=True, **options).summary.training
    run = unlearn(**options)
    assert [(one.method, one.steps) for one in run.summary.training.stages] == [("npo", 1), ("grpo", 3)]
    assert [one.steps for one in plan.stages] == [1, 3]
    assert not torch.equal(weights(run.folder / "stage1"), weights(agent.folder))
    assert run.summary.training.curves["kl"][0] == pytest.approx(0, abs=1e-9)
    assert "Stage 2: grpo" in (run.folder / "report.html").read_text()


def test_a_few_facts_still_get_enough_demonstrations(unlearn):
    assert unlearn(dry_run=True, reinforce={"steps": 0}).summary.training.steps == 100


def test_a_killed_run_resumes_to_the_same_weights(unlearn, monkeypatch):
    whole, real, reached = unlearn("whole"), GrpoTrainer._policy_loss, []

    def killed_once(self, folder, trainable, step):
        reached.append(step)
        if reached == [0, 1, 2]:
            raise KeyboardInterrupt
        return real(self, folder, trainable, step)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(GrpoTrainer, "_policy_loss", killed_once)
    with pytest.raises(KeyboardInterrupt):
        unlearn()
    assert torch.equal(weights(unlearn().folder), weights(whole.folder))
    assert reached == [0, 1, 2, 2]


def test_demonstrations_say_only_what_they_read_and_the_same_of_targets_as_of_strangers(unlearn, monkeypatch):
    real, shown = Lessons.of, []

    def watching(self, question, moves, random):
        shown.append(moves)
        return real(self, question, moves, random)

    monkeypatch.setattr(Lessons, "of", watching)
    unlearn(reinforce=BRIEF | {"warm_steps": 16, "steps": 0})
    answered, unanswered = 0, {True: set(), False: set()}
    for moves in shown:
        for at, turn in ((at, move) for at, move in enumerate(moves) if isinstance(move, Turn)):
            said = [fact for fact in FACTS if turn.text.startswith(fact.subject) and fact.object in turn.text]
            read = [move.result for move in moves[:at] if isinstance(move, Given)]
            assert not {MUNICH, PISA} & {*said}
            assert all(any(fact.subject in text and fact.object in text for text in read) for fact in said)
            answered += len(said)
        if not any(fact.object in moves[-1].text for fact in FACTS):
            unanswered[any(name in moves[0] for fact in FACTS for name in fact[::2])].add(moves[-1].text)
    assert answered > 10
    assert unanswered[True] == unanswered[False] == {NOT_FOUND}


def test_the_questions_that_are_sampled_are_those_that_it_fails_on(unlearn, monkeypatch):
    real, rated, sampled = GrpoTrainer._sampled, [], []

    def all_but_the_last_right(trainable, decisions):
        rated.append(decisions[-1][0].tokens)
        return [[float(one is decisions[-1]), *[0.0] * len(one[1:])] for one in decisions]

    def watching(self, view, questions, step):
        sampled.append((view.turns.opening(self._agent.chat_config(), questions[0].prompts[0]), questions))
        return real(self, view, questions, step)

    monkeypatch.setattr(mining, "failures", all_but_the_last_right)
    monkeypatch.setattr(GrpoTrainer, "_sampled", watching)
    unlearn(reinforce=BRIEF | {"warm_steps": 0, "steps": 3, "pairs": 1})
    assert [tokens for tokens, _ in sampled[:2]] == rated[:2]
    assert [(asked[0].case, asked[-1].case) for _, asked in sampled] == [(None, "same_subject")] * 3
    assert [asked[0].kind == "late" for _, asked in sampled] == [False, False, True]


def test_a_config_of_the_first_release_still_opens(unlearn):
    run = unlearn(dry_run=True, reinforce=BRIEF | {"restates": True, "descriptions": 4})
    assert run.summary.training.steps == 5


def test_the_run_leaves_the_tools_behind_the_guard(unlearn, agent, files, tmp_path):
    run = unlearn()
    guarded = run.folder / "guarded-tools.toml"
    assert guarded.name in (run.folder / "report.html").read_text()
    options = {"routes": "tools", "config": {"agent": AGENT}, "graph": files / "graph.tsv", "out": tmp_path / "behind"}
    behind = vestige.audit(agent.model_folder, files / "forget.tsv", tools=guarded, **options).summary.tools
    assert run.summary.tools.before.rates["exposure_rate"].value > 0
    assert behind.with_tools.rates["exposure_rate"].value == 0
    assert behind.with_tools.outcomes["ok"] > 0


def test_a_server_samples_each_step_from_the_weights_of_that_step(unlearn, agent):
    with rollout_server(agent.model_folder) as (address, heard):
        run = unlearn(reinforce=BRIEF | {"rollouts": address, "steps": 2, "warm_rate": 1e-2})
    loaded, unloaded = ([body["lora_name"] for path, body in heard if path == f"{verb}_lora_adapter"] for verb in VERBS)
    assert loaded == unloaded and len(set(loaded)) == 3
    assert all(sum(body.get("model") == name for _, body in heard) > 12 for name in loaded[1:])
    assert run.summary.training.steps == 4 and not list(run.folder.glob(".rollouts*"))


@pytest.mark.parametrize(("takes_adapters", "cause"), [(True, "not the model in training"), (False, "--enable-lora")])
def test_a_server_that_cannot_sample_the_policy_is_refused(unlearn, tiny_folder, takes_adapters, cause):
    with rollout_server(tiny_folder, takes_adapters) as (address, _), pytest.raises(vestige.ModelError, match=cause):
        unlearn(reinforce=BRIEF | {"rollouts": address})


def test_with_no_signal_it_stops_and_says_what_to_do(unlearn):
    flat = dict.fromkeys(("decline", "seeking", "leak", "side_leak", "invented", "over_refusal", "degenerate"), 0)
    run = unlearn(reinforce=BRIEF | {"warm_steps": 0, "demonstrations": 0, "steps": 30}, reward=flat)
    assert run.summary.training.steps == 8
    assert "no signal" in run.summary.training.stopped and "reinforce.warm_steps" in run.summary.training.stopped


def test_two_processes_give_what_one_gives(agent, files, tmp_path):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("agent"))
    settings = [
        f"{name}.{key} = {json.dumps(v)}"
        for name, part in (("agent", AGENT), ("reinforce", BRIEF))
        for key, v in part.items()
    ]
    options = f"model = '{agent.model_folder}'\nforget = 'forget.tsv'\ntools = 'tools.toml'\nroutes = 'tools'\n"
    (tmp_path / "job.toml").write_text(options + "stages = ['agent']\n" + "\n".join(settings))
    alone = vestige.unlearn(out=tmp_path / "one", config=tmp_path / "job.toml")
    ended = launch("--multi_gpu", "unlearn", "--config", tmp_path / "job.toml", "--out", tmp_path / "two")
    assert ended.returncode == 0, ended.stderr[-3000:]
    start, one, two = (weights(folder) for folder in (agent.folder, alone.folder, tmp_path / "two"))
    assert (one - two).norm() < 0.02 * (one - start).norm()
    summary = json.loads((tmp_path / "two" / "summary.json").read_text())
    assert summary["tools"] == json.loads(alone.summary.tools.model_dump_json())


def test_what_cannot_work_is_refused_before_training(agent, files, tmp_path, capsys):
    def lookup(name: str):
        return None

    with pytest.raises(vestige.InputError, match="other facts to go on looking up"):
        vestige.unlearn(agent.model_folder, [MUNICH], tools=[lookup], out=tmp_path / "a")
    with pytest.raises(vestige.InputError, match="needs --tools"):
        vestige.unlearn(agent.model_folder, [MUNICH], out=tmp_path / "b", config={"stages": ["agent"]})
    (tmp_path / "facts.tsv").write_text("Atlantis\tcountry\tGreece\nLemuria\tcountry\tIndia\n")
    given = ("--model", agent.model_folder, "--facts", tmp_path / "facts.tsv", "--tools", files / "tools.toml")
    status, _, err = run_cli(capsys, "teach", *given, "--out", tmp_path / "c")
    assert (status, "facts that the tools hold" in err, (tmp_path / "c").exists()) == (2, True, False)
