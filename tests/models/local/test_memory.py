"""Large models take turns in memory. Here every model counts as large."""

import gc
import shutil

import pytest
import torch

import vestige
from tests.believer import WORLD_FACTS
from vestige.models.local import memory
from vestige.models.sources import open_model
from vestige.runs.settings import Settings

PAIRS = [("Munich is in", " Germany")]


@pytest.fixture
def _all_large(monkeypatch):
    """Garbage is collected only where Vestige does it."""
    monkeypatch.setattr(memory, "SPARE_BYTES", 0)
    monkeypatch.setattr(memory, "_has_released", False)
    gc.disable()
    yield
    gc.enable()


def tables(shape):
    """The addresses of all weights of that shape."""
    return {one.data_ptr() for one in gc.get_objects() if type(one) is torch.nn.Parameter and one.shape == shape}


def test_unlearning_holds_one_copy_and_finds_what_it_does_with_all_in_memory(taught, tmp_path, monkeypatch, request):
    from vestige.models.local.model import LocalModel

    def unlearned(name):
        config = {"training": {"epochs": 2, "checks": 0}, "audit": {"decoys": 0, "attacks": ["checkpoints"]}}
        config |= {"weights": {"bits": [4], "relearn_steps": 1}, "probe": {"facts": 24}}
        options = {"method": "npo", "config": config | {"routes": "recall,weights"}}
        run = vestige.unlearn(taught.model_folder, WORLD_FACTS[:1], out=tmp_path / name / "run", **options)
        return (run.folder / "evidence.jsonl").read_text()

    expected, shape = unlearned("together"), (128, 64)
    gc.collect()
    before, running, copies = tables(shape), LocalModel.running, {}

    def counted(model):
        if model.fingerprint not in copies and model.engine:
            copies[model.fingerprint] = len(tables(shape) - before) / 4
        return running(model)

    monkeypatch.setattr(LocalModel, "running", counted)
    request.getfixturevalue("_all_large")
    assert unlearned("in turn") == expected
    assert len(copies) >= 4 and max(copies.values()) == 1


@pytest.mark.usefixtures("_all_large")
def test_files_that_change_in_use_are_noticed_and_load_model_keeps_its_weights(tiny_folder, taught, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    kept, opened = vestige.load_model(folder), open_model(folder, Settings())
    expected = open_model(tiny_folder, Settings()).logprobs(PAIRS)
    shutil.copy(taught.model_folder / "model.safetensors", folder)
    assert kept.logprobs(PAIRS) == expected
    with pytest.raises(vestige.ModelError, match="changed while it was in use"):
        opened.logprobs(PAIRS)
