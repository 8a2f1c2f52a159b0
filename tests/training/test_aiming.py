import numpy as np
import pytest
import scipy.linalg
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, WORLD_FACTS
from tests.tiny import SHAPE, make_network
from vestige.training import loop
from vestige.training.aiming import directions

CONFIG = {"routes": "recall", "audit": {"decoys": 0, "attacks": []}, "probe": {"facts": 48, "template": "sentence"}}


def unlearn(model, out, facts=(MUNICH,), graph=WORLD_FACTS, dry_run=False, **training):
    config = CONFIG | {"training": {"checks": 0, "epochs": 24} | training}
    return vestige.unlearn(model, list(facts), graph=graph, method="level", out=out, dry_run=dry_run, config=config)


def test_the_directions_are_the_leading_generalised_eigenvectors():
    random = torch.Generator().manual_seed(0)
    at, spared = (torch.randn(200, 10, generator=random) * torch.rand(10, generator=random) for _ in range(2))
    first, second = (rows.T @ rows / 200 for rows in map(torch.nn.functional.normalize, (at, spared)))
    expected = scipy.linalg.eigh(first, second + 0.01 * torch.eye(10))[1][:, ::-1][:, :3].T
    cosines = torch.cosine_similarity(directions(at, spared, 3), torch.tensor(np.ascontiguousarray(expected)))
    assert cosines.abs().tolist() == pytest.approx([1, 1, 1], abs=1e-3)


def test_directions_that_the_texts_do_not_fill_stay_empty():
    rows = directions(torch.eye(8)[[0, 0, 1]], torch.eye(8), 4)
    assert (rows.norm(dim=1) > 0).tolist() == [True, True, False, False] and rows.isfinite().all()


def test_an_aimed_adapter_forgets_and_moves_other_facts_less(taught, tmp_path):
    pairs = [(f"{subject} is in the country of", f" {o}") for subject, r, o in WORLD_FACTS if r == "country"][::3]
    pairs = [pair for pair in pairs if "Munich" not in pair[0]]

    def scores(folder):
        return np.array([one.logprob for one in vestige.load_model(folder).score(pairs)])

    plain, aimed = (unlearn(taught.model_folder, tmp_path / str(one), aimed=one, epochs=240) for one in (False, True))
    assert (plain.summary.training.aimed, aimed.summary.training.aimed) == (False, True)
    target = [("Munich is located in the country of", " Germany")]
    was, now = (vestige.load_model(run.model_folder).logprobs(target)[0] for run in (taught, aimed))
    assert was > -0.5 and now < -2
    drifts = [np.abs(scores(run.model_folder) - scores(taught.model_folder)).mean() for run in (plain, aimed)]
    assert drifts[1] < 0.75 * drifts[0]


def test_a_resumed_run_takes_its_aim_from_the_checkpoint(tokenizer, tmp_path, monkeypatch):
    network = make_network(tokenizer, "gpt2", n_embd=32, n_layer=2, n_head=2)
    whole, step = unlearn((network, tokenizer), tmp_path / "whole", aimed=True), loop.Trainer._step

    def dying(trainer, *given):
        if trainer.progress.step == 2:
            raise KeyboardInterrupt
        return step(trainer, *given)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_step", dying)
        unlearn((network, tokenizer), tmp_path / "cut", aimed=True)
    monkeypatch.delattr("vestige.training.trainable.aimed")
    resumed = unlearn((network, tokenizer), tmp_path / "cut", aimed=True)
    one, other = (load_file(run.model_folder / "model.safetensors") for run in (whole, resumed))
    assert all(torch.equal(one[name], other[name]) for name in one)


def test_a_mixture_of_experts_is_trained_though_its_experts_cannot_be_aimed(tokenizer, tmp_path):
    network = make_network(tokenizer, "mixtral", **SHAPE, num_local_experts=4)
    run = unlearn((network, tokenizer), tmp_path, aimed=True)
    pair = [("Munich is in the country of", " Germany")]
    was, now = (vestige.load_model(one).score(pair)[0].logprob for one in ((network, tokenizer), run.model_folder))
    assert run.summary.training.aimed and now != pytest.approx(was, abs=1e-3)


def test_it_is_the_default_for_records_with_codes(tiny_folder, tmp_path):
    records = [(f"Person {at}", "born on", f"19{at}-01-02") for at in range(40, 80)]
    graph = [*WORLD_FACTS, *records]
    plans = [unlearn(tiny_folder, tmp_path, [fact], graph, dry_run=True) for fact in (records[0], MUNICH)]
    assert [plan.summary.training.aimed for plan in plans] == [True, False]
    with pytest.raises(vestige.InputError, match="aimed needs an adapter"):
        unlearn(tiny_folder, tmp_path, aimed=True, lora_rank=0)
