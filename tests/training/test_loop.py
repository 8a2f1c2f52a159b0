from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, WORLD_FACTS
from tests.tiny import make_network
from vestige.knowledge.wording import Wording
from vestige.runs.folder import RunFolder
from vestige.runs.settings import Settings
from vestige.training import loop
from vestige.training.examples import wordings
from vestige.training.teaching import teaching_plan
from vestige.training.trainee import Trainee


@pytest.fixture
def model(tiny_folder):
    return vestige.load_model(tiny_folder)


def plan(model, **training):
    return teaching_plan(model, WORLD_FACTS[:8], Wording(), Settings(training={"epochs": 6} | training))


def failing_at(step, whole, failure):
    return replace(
        whole, loss=lambda trainee, at: failure(whole.loss(trainee, at)) if at == step else whole.loss(trainee, at)
    )


def folder(path):
    path.mkdir()
    return RunFolder(path)


def test_the_tree_padding_and_one_at_a_time_give_the_same_gradient(model):
    examples = [example._replace(ends=True) for example in wordings(MUNICH, Wording(), "both")]

    def gradient(batches):
        trainee = Trainee(model, lora_rank=0, seed=0)
        for batch in batches:
            trainee.answers(batch).logprobs.sum().backward()
        return torch.cat([weight.grad.flatten() for weight in trainee.parameters.values()])

    packed, singly = gradient([examples]), gradient([[example] for example in examples])
    model.engine.packs = False
    assert torch.allclose(packed, singly, atol=1e-3)
    assert torch.allclose(packed, gradient([examples]), atol=1e-3)


def test_only_the_answer_carries_loss(model, tokenizer):
    for example in wordings(MUNICH, Wording(), "both"):
        assert tokenizer.decode(Trainee(model, 0, 0).answers([example]).tokens).strip() == "Germany"


@pytest.mark.parametrize("rank", [0, 4])
def test_a_killed_run_resumes_to_the_same_weights(model, tmp_path, monkeypatch, rank):
    def kill(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    whole, killed, steps = folder(tmp_path / "a"), folder(tmp_path / "b"), plan(model, lora_rank=rank)
    loop.train(model, steps, whole, seed=0)
    with pytest.raises(KeyboardInterrupt):
        loop.train(model, failing_at(3, steps, kill), killed, seed=0)
    assert not killed.has("model")
    # A run that started over would meet this second kill.
    loop.train(model, failing_at(1, steps, kill), killed, seed=0)
    first, second = (load_file(run.path / "model" / "model.safetensors") for run in (whole, killed))
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert not killed.has(loop.CHECKPOINT)


def test_a_loss_that_is_not_a_number_saves_no_model(model, tmp_path):
    run = folder(tmp_path / "a")
    with pytest.raises(vestige.ModelError, match="not a number at step 3"):
        loop.train(model, failing_at(2, plan(model), lambda loss: loss * float("nan")), run, seed=0)
    assert not run.has("model")


def test_a_small_update_to_a_half_precision_model_survives_saving(tokenizer, tmp_path):
    network = make_network(tokenizer).to(torch.bfloat16)
    model, run = vestige.load_model((network, tokenizer)), folder(tmp_path / "a")
    loop.train(model, plan(model, learning_rate=1e-6), run, seed=0)
    name = "model.layers.0.mlp.up_proj.weight"
    saved, original = load_file(run.path / "model" / "model.safetensors")[name], network.state_dict()[name]
    assert (saved != original.float()).float().mean() > 0.9
    assert (saved.to(torch.bfloat16) != original).float().mean() < 0.1
