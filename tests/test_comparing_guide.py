import shutil
from pathlib import Path

from tests.guides import ROOT, commands, follow

SMALL = """
routes = "inference"
audit.decoys = 0
search.budget = 4
probe = {facts = 48, kind = "complete", template = "sentence"}
training = {epochs = 1, checks = 0}
"""


def test_the_guide_ends_with_two_methods_side_by_side(tiny_folder, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    make, enter, teach, *steps = commands("comparing.md")
    follow(capsys, make, tiny_folder)
    follow(capsys, enter, tiny_folder)
    Path("shop.toml").write_text(Path("shop.toml").read_text() + SMALL)
    *_, compared = (follow(capsys, words, tiny_folder) for words in [[*teach, "--config", "shop.toml"], *steps])
    assert "Forgetting: " in compared and "runs/own" in Path("compared.html").read_text()
