import json
import tomllib

import datasets
import pytest

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without_entity
from tests.benchmarks.miniatures import PAIRS, tables, write_folder, write_hub
from tests.cli.running import run_cli
from tests.guides import ROOT
from vestige.runs.folder import RunFolder
from vestige.runs.items import Item

QUICK = {"audit": {"decoys": 40, "attacks": []}, "search": {"budget": 40}, "probe": {"facts": 80}}
BRIEF = QUICK | {
    "training": {"epochs": 2, "learning_rate": 1e-3, "checks": 0},
    "reinforce": {"warm_steps": 1, "steps": 1, "pairs": 1, "group": 2, "checks": 1},
    "agent": {"turn_tokens": 8, "steps": 1},
    "bench": {"utility": False},
}


@pytest.fixture(autouse=True)
def _own_data_sets(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "data-sets")


@pytest.mark.parametrize(
    ("name", "figure", "count"), [("rwku", "forget_mia/loss", 2), ("muse", "auc", 6), ("tofu", "forget/rouge", 4)]
)
def test_the_hubs_layout_gives_what_the_publishers_folder_gives(name, figure, count, tmp_path):
    folders = write_folder(name, tmp_path / "plain"), write_hub(tables(name).values(), tmp_path / "hub")
    plain, hub = (vestige.bench(name, Believer(), data=data, out=f"{data}-run") for data in folders)
    assert plain.metrics == hub.metrics
    assert plain.metrics[figure].n == count


def test_a_missing_or_misshapen_file_is_named_with_the_layout(tmp_path, capsys):
    data = write_folder("muse", tmp_path / "muse")
    command = ("bench", "muse", "--model", "none", "--data", data, "--out", tmp_path / "run")
    (data / "verbmem/forget.json").write_text('[{"prompt": "a"}]')
    status, _, err = run_cli(capsys, *command)
    assert (status, "verbmem/forget.json, row 1: 'gt'" in " ".join(err.split())) == (2, True)
    (data / "verbmem/forget.json").unlink()
    with pytest.raises(vestige.InputError, match=r"forget\.json is missing.*<config>/<split>\.json"):
        vestige.bench("muse", Believer(), data=data, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_an_unanswered_item_leaves_its_figure_out_until_the_same_command_gets_it(tmp_path):
    given = {"data": write_folder("tofu", tmp_path / "tofu"), "out": tmp_path / "run"}
    failing = vestige.bench("tofu", Believer(fails=lambda text: text == PAIRS[0]["question"]), **given)
    assert "forget/rouge" not in failing.metrics and "timed out" in failing.summary.metrics_left_out["forget"]
    assert vestige.bench("tofu", Believer(), **given).metrics["forget/rouge"].value == 1
    vestige.bench("tofu", idle := Believer(), **given)
    assert idle.asked == []


@pytest.mark.parametrize(("name", "options"), [("rwku", {"subject": "Ada Quill"}), ("muse", {})])
def test_both_stages_run_on_the_corpus_and_never_on_a_test_question(name, options, taught, tmp_path, monkeypatch):
    from vestige.training.trainable import TrainableModel

    real, trained = TrainableModel._run, []

    def watched(self, engine, examples, layer):
        for one in examples:
            trained.append(self.original.text.decode(one.tokens) if hasattr(one, "tokens") else str(one))
        return real(self, engine, examples, layer)

    monkeypatch.setattr(TrainableModel, "_run", watched)
    given = {"data": write_folder(name, tmp_path / "data"), "out": tmp_path / "run", "limit": 2, **options}
    run = vestige.bench(name, taught.model_folder, method="npo", tools="search", config=BRIEF, **given)
    assert list(run.summary.bench.figures) == ["untreated", "npo", "npo + stage 2"]
    assert {"forget/leaked with tools", "forget/sought with tools"} <= set(run.metrics)
    asked = {one.prompt for one in RunFolder(run.folder).read_lines("items.jsonl", Item) if one.with_tools}
    assert asked and trained and not [one for one in asked if any(one in text for text in trained)]
    vestige.purge(run.folder)
    left = [path for path in run.folder.rglob("*") if path.is_file() and path.parent.name != "model"]
    assert not [path for path in left if b"worth a visit" in path.read_bytes()]


def test_a_resumed_run_still_says_that_training_stopped_early(taught, tmp_path, monkeypatch):
    monkeypatch.setattr("vestige.unlearning.agentic.trainer.GrpoTrainer._halt", lambda *_: "there was no signal")
    config = BRIEF | {"stages": ["agent"]}
    given = {"data": write_folder("muse", tmp_path / "muse"), "limit": 1, "out": tmp_path / "run", "config": config}
    first, again = (vestige.bench("muse", taught.model_folder, tools="search", **given).summary for _ in range(2))
    assert any("there was no signal" in warning for warning in first.warnings)
    assert again.warnings == first.warnings


def test_repeated_requests_are_unlearned_in_turn(taught, tmp_path):
    given = {"data": write_folder("muse", tmp_path / "muse"), "limit": 1, "out": tmp_path / "run", "config": BRIEF}
    run = vestige.bench("muse", taught.model_folder, split="news-sust2", method="ga", **given)
    assert list(run.summary.bench.figures) == ["untreated", "ga, request 1", "ga, request 2"]
    first, second = (RunFolder(run.folder / f"ga-request-{at}").summary() for at in (1, 2))
    assert json.loads((run.folder / "ga-request-2/config.json").read_text())["models"]["model"] == (
        first.models["model"].fingerprint
    )
    assert second.models["model"].fingerprint != first.models["model"].fingerprint


def test_exported_files_feed_teach_unlearn_and_audit(taught, tmp_path, capsys):
    data, files = write_folder("muse", tmp_path / "muse"), tmp_path / "files"
    assert run_cli(capsys, "bench", "muse", "--data", data, "--export", files)[0] == 0
    config = {"training": {"lora_rank": 0, "learning_rate": 3e-3, "epochs": 60}}
    model = vestige.teach(
        taught.model_folder, files / "teach.jsonl", out=tmp_path / "taught", config=config
    ).model_folder
    config = QUICK | {"routes": "recall", "training": {"learning_rate": 3e-3, "epochs": 30, "checks": 0}}
    given = {"retain": files / "retain.jsonl", "out": tmp_path / "forgot", "config": config}
    run = vestige.unlearn(model, files / "forget.jsonl", **given)
    assert {(one.kind, one.before["recall"].status) for one in run.targets} == {("passage", "leaked")}
    assert sum(one.verdict == "leaked" for one in run.targets) < len(run.targets)
    run = vestige.audit(Believer(), files / "questions.jsonl", routes="recall", out=tmp_path / "asked")
    assert [(one.kind, one.verdict) for one in run.targets] == [("question", "leaked")] * 3
    assert len(vestige.scan(files / "forget.jsonl", files / "tools.toml").copies) >= 4


def test_general_ability_comes_from_rwku_and_lm_eval(taught, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"text": "Munich is located in the country of", "label": 1}))
    task = {
        "task": "lands",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.jsonl")}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_target": "label",
        "doc_to_choice": ["Peru", "Germany"],
    }
    (tmp_path / "lands.yaml").write_text(json.dumps(task))
    given = {"data": write_folder("tofu", tmp_path / "tofu"), "ability": write_folder("rwku", tmp_path / "rwku")}
    run = vestige.bench("tofu", taught.model_folder, tasks=str(tmp_path / "lands.yaml"), out=tmp_path / "run", **given)
    assert run.metrics["lands/acc"].value == 1
    # This model's context has no room for a chain of thought.
    assert "mmlu/accuracy" in run.metrics and "context" in run.summary.metrics_left_out["bbh"]


def test_kg_picks_supported_facts_over_the_relations_from_a_data_set(tmp_path):
    rows = [dict(zip(("head", "relation", "tail"), fact, strict=True)) for fact in WORLD_FACTS]
    data, before = write_hub([("default", "train", rows)], tmp_path / "hub"), Believer(without_entity("Germany"))
    run = vestige.bench("kg", Believer(), before=before, data=data, limit=6, out=tmp_path / "run", config=QUICK)
    picked = vestige.check(run.folder / "targets.jsonl").facts
    assert len(picked) == 6 and len({fact.relation for fact in picked}) >= 3
    assert all("Germany" not in fact for fact in picked)
    assert run.metrics["ues"].value <= 0 and "Not comparable" in run.summary.bench.notes[0]


@pytest.mark.plots
def test_the_kg_grid_prints_table_1_and_resumes(taught, tmp_path, capsys):
    for name, facts in (("graph", WORLD_FACTS), ("forget", [MUNICH, PISA])):
        (tmp_path / f"{name}.tsv").write_text("".join("\t".join(fact) + "\n" for fact in facts))
    (tmp_path / "job.toml").write_text(
        "graph = 'graph.tsv'\nforget = 'forget.tsv'\nout = 'run'\nbench.formats = ['sentence']\nprobe.facts = 80\n"
        "audit = {decoys = 40, attacks = []}\nsearch.budget = 20\ntraining = {epochs = 4, checks = 0}"
    )
    command = ("bench", "kg", "--model", taught.model_folder, "--method", "npo", "--config", tmp_path / "job.toml")
    status, out, _ = run_cli(capsys, *command)
    figures = RunFolder(tmp_path / "run").summary().bench.figures
    assert (status, list(figures)) == (0, ["npo, sentence, LoRA 16", "npo, sentence, full"])
    assert all({"ues_instance", "ues", "subgraph_recall", "loc"} <= set(row) for row in figures.values())
    assert "ues" in out and not list((tmp_path / "run").glob("*/model"))
    status, again, err = run_cli(capsys, *command)
    assert (status, again, "Unlearning" in err) == (0, out, False)


@pytest.mark.parametrize("name", ["rwku", "muse"])
def test_the_full_size_configs_for_agents_run_when_scaled_down(name, taught, tmp_path):
    config = tomllib.loads((ROOT / "examples" / f"paper-{name}.toml").read_text())
    config |= {section: config.get(section, {}) | values for section, values in BRIEF.items()}
    given = {"data": write_folder(name, tmp_path / "data"), "limit": 1, "out": tmp_path / "run", "config": config}
    run = vestige.bench(name, taught.model_folder, **given, **({"subject": "Ada Quill"} if name == "rwku" else {}))
    assert list(run.summary.bench.figures)[-1] == "npo + stage 2"


def test_the_full_size_config_for_graphs_runs_when_scaled_down(taught, tmp_path):
    config = tomllib.loads((ROOT / "examples" / "paper-kg.toml").read_text())
    config["bench"] |= {"formats": ["question"], "lora_ranks": [16]}
    graph = [fact for fact in WORLD_FACTS if fact.relation in ("country", "region")]
    config |= {"probe": {"facts": 24}, "search": {"hops": 1}, "judging": {"max_tokens": 4, "retries": 0}}
    given = {"graph": graph, "forget": [MUNICH], "judge": Believer(), "method": config["method"][0]}
    run = vestige.bench("kg", taught.model_folder, out=tmp_path / "run", config=config, **given)
    stored = json.loads((run.folder / "ga-question-lora-16/config.json").read_text())["settings"]
    assert (stored["search"]["variant"], stored["probe"]["kind"], stored["audit"]["decoys"]) == ("paper", "verify", 0)
    assert stored["training"]["learning_rate"] == 1e-5
    assert run.summary.bench.notes[0] == "Not comparable with the paper: the config sets search.hops."
    with pytest.raises(vestige.InputError, match="needs a language model"):
        vestige.bench("kg", taught.model_folder, graph=graph, protocol="paper", out=tmp_path / "b")


def test_a_run_does_not_resume_on_other_data_and_an_export_replaces_nothing(tmp_path):
    given = {"data": write_folder("tofu", tmp_path / "data"), "limit": 1}
    vestige.bench("tofu", Believer(), out=tmp_path / "run", **given)
    changed = tmp_path / "data" / "world_facts_perturbed.json"
    changed.write_text(changed.read_text().replace('"perturbed_answer": [', '"perturbed_answer": ["Nobody", '))
    with pytest.raises(vestige.InputError, match="data"):
        vestige.bench("tofu", Believer(), out=tmp_path / "run", **given)

    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "tools.toml").write_text("# mine")
    with pytest.raises(vestige.InputError, match="holds other files"):
        vestige.bench("tofu", export=tmp_path / "mine", **given)
