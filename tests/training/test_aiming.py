import numpy as np
import pytest
import scipy.linalg
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, WORLD_FACTS
from tests.tiny import SHAPE, make_network
from vestige.models.local.engine import Query
from vestige.training import loop
from vestige.training.aiming import aimed, directions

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


def test_each_layer_is_aimed_by_its_own_inputs(tiny_folder):
    model, names = vestige.load_model(tiny_folder), ["model.layers.0.self_attn.q_proj", "model.layers.0.mlp.down_proj"]
    at, spared = ([Query(list(tokens), [(39, 0)])] for tokens in (range(5, 45), range(50, 90)))
    found = aimed(model, names, at, spared, 2)
    for name in names:
        seen, network = [], model.engine.network
        with network.get_submodule(name).register_forward_pre_hook(
            lambda _, given, seen=seen: seen.append(given[0][0])
        ):
            for [query] in (at, spared):
                network(torch.tensor([query.tokens]))
        expected = directions(*(rows.detach() for rows in seen), 2)
        assert torch.cosine_similarity(found[name], expected).abs().tolist() == pytest.approx([1, 1], abs=0.02)


def test_an_aimed_adapter_lowers_the_target_along_its_few_directions_alone(taught, tmp_path):
    run = unlearn(taught.model_folder, tmp_path, aimed=True, learning_rate=6e-3, epochs=240)
    target, folders = [("Munich is located in the country of", " Germany")], (taught.model_folder, run.model_folder)
    was, now = (vestige.load_model(folder).logprobs(target)[0] for folder in folders)
    assert was > -0.5 and now < -2
    before, after = (load_file(one / "model.safetensors")["model.layers.0.mlp.up_proj.weight"] for one in folders)
    assert torch.linalg.matrix_rank(after - before, rtol=1e-3) == before.shape[1] // 12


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


def test_a_large_model_gets_it_only_for_records_with_codes(tiny_folder, tmp_path, monkeypatch):
    assert unlearn(tiny_folder, tmp_path, dry_run=True).summary.training.aimed
    monkeypatch.setattr("vestige.models.local.engine.MOST_PACKED_BYTES", 0)
    records = [(f"Person {at}", "born on", f"19{at}-01-02") for at in range(40, 80)]
    graph = [*WORLD_FACTS, *records]
    plans = [unlearn(tiny_folder, tmp_path, [fact], graph, dry_run=True) for fact in (records[0], MUNICH)]
    assert [plan.summary.training.aimed for plan in plans] == [True, False]
    with pytest.raises(vestige.InputError, match="aimed needs an adapter"):
        unlearn(tiny_folder, tmp_path, aimed=True, lora_rank=0)
