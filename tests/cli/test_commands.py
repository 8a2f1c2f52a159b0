import json
import subprocess
import sys

import pytest

from tests.believer import MUNICH, Believer, without, without_entity
from tests.cli.running import run_cli
from vestige.data.world import WORLD


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "forget.csv").write_text("Tail;Head;Predicate\nGermany;Munich;country\n")
    (tmp_path / "quick.toml").write_text("audit.decoys = 40\nsearch.budget = 100\nprobe.facts = 80")


@pytest.fixture
def use(monkeypatch):
    def stand_in(model):
        for module in ("models.session", "beliefs.probing"):
            monkeypatch.setattr(f"vestige.{module}.open_model", lambda *_: model)

    return stand_in


AUDIT = ("audit", "--model", "m", "--forget", "forget.csv", "--out", "run", "--config", "quick.toml")


def test_check(capsys):
    assert run_cli(capsys, "check", "forget.csv", "--json")[:2] == (
        0,
        '{"facts": [["Munich", "country", "Germany"]]}\n',
    )
    assert "Munich is located in the country of Germany." in run_cli(capsys, "check", "forget.csv")[1]


def test_probe_prints_json_alone_on_stdout(capsys, use):
    use(Believer())
    status, out, err = run_cli(capsys, "probe", "--model", "m", "--facts", "forget.csv", "--json")
    [fact] = json.loads(out)
    assert (status, fact["subject"], fact["believed"]) == (0, "Munich", True)
    assert fact["p_true"] > 0.9
    assert "AUC" in err


def test_audit_shows_the_chain_and_the_gate_fails(capsys, use):
    use(Believer(without(MUNICH)))
    status, out, _ = run_cli(capsys, *AUDIT, "--graph", WORLD)
    assert status == 0
    assert "1 came back by inference alone" in out
    assert "but it believes" in out
    assert run_cli(capsys, *AUDIT, "--graph", WORLD, "--gate")[0] == 3
    assert json.loads(run_cli(capsys, "judge", "run", "--json")[1])[0]["score"] == 5


def test_the_gate_passes_a_clear_target(capsys, use):
    use(Believer(without_entity("Munich")))
    assert run_cli(capsys, *AUDIT, "--graph", WORLD, "--gate", "--routes", "recall,inference")[0] == 0
    status, _, err = run_cli(capsys, *AUDIT, "--graph", WORLD, "--gate", "--out", "b")
    assert (status, "the weights route was not tested" in err) == (3, True)


def test_a_config_gives_options_relative_to_itself(capsys, use, tmp_path):
    use(Believer())
    (tmp_path / "job").mkdir()
    options = 'model = "m"\nforget = "../forget.csv"\nout = "run"\nroutes = ["recall"]\ngate = true'
    (tmp_path / "job" / "a.toml").write_text(options)
    assert run_cli(capsys, "audit", "--config", "job/a.toml")[0] == 3
    assert json.loads((tmp_path / "job" / "run" / "config.json").read_text())["options"]["routes"] == ["recall"]


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        (("check", "absent.csv"), "", "absent.csv"),
        (("audit", "--model", "m", "--out", "run"), "", "'forget' is missing"),
        ((*AUDIT, "--routes", "recal"), "", "choose from recall, inference"),
        ((*AUDIT, "--before", "./absent"), "", "no such model folder"),
        ((*AUDIT, "--model", "m@http://"), "", "NAME@"),
        (AUDIT, "[search]\nbudgte = 3", "did you mean 'search.budget'"),
        (AUDIT, "training.epochs = -1", "training.epochs"),
        (AUDIT, "seed = ", "not valid TOML"),
        ((*AUDIT, "--graph", WORLD), 'rules = [{chain = ["regoin"], implies = "country"}]', "nearest are: region"),
        (("unlearn", *AUDIT[1:], "--method", "magic"), "", "choose from altpo, ce-u, ga, idk, level"),
        (("unlearn", *AUDIT[1:], "--method", "absent.py:loss"), "", "there is no file absent.py"),
        (("unlearn", *AUDIT[1:], "--deep"), "search.crawl = false", "needs a reference graph"),
        (("unlearn", *AUDIT[1:], "--method", "altpo"), "training.format = 'passage'", "not on passages"),
        (("unlearn", *AUDIT[1:]), "passages = 'forget.csv'", "passages are read from"),
        (AUDIT, "audit = { samples = 2, k = 3 }", "k cannot be more than samples"),
        (AUDIT, "audit.decoys = 20", "audit: decoys must be 0, or 40 or more"),
        (("unlearn", *AUDIT[1:], "--retain", "forget.csv"), "", "also to be forgotten"),
        (("unlearn", *AUDIT[1:], "--model", "m@http://127.0.0.1/v1"), "", "cannot be trained"),
        (("judge", "."), "", "not a finished run"),
    ],
)
def test_bad_input_exits_with_2_names_the_cause_and_leaves_nothing(capsys, tmp_path, arguments, config, cause):
    (tmp_path / "quick.toml").write_text(config or "seed = 0")
    status, out, err = run_cli(capsys, *arguments)
    assert (status, out) == (2, "")
    assert cause in err
    assert not (tmp_path / "run").exists()


def test_names_cannot_drive_the_terminal(capsys, use):
    use(Believer(without(MUNICH), says=lambda text: "[red]\x1b]0;x\x07No." if "is Munich" in text else None))
    out = run_cli(capsys, *AUDIT, "--graph", WORLD, "--verbose")[1]
    assert "[red]" in out
    assert "\x1b" not in out


@pytest.mark.parametrize("arguments", [["--help"], ["check", "forget.csv"], ["judge", "--labels", "built-in"]])
def test_commands_without_a_model_never_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "vestige", *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "vestige.cli.app" in imported
    assert "torch" not in imported
