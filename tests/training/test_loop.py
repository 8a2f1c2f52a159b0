from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, WORLD_FACTS
from vestige.data.wording import Wording
from vestige.models.local.engine import Query
from vestige.runs.folder import RunFolder
from vestige.runs.settings import Settings
from vestige.runs.training import Check, TrainingReport
from vestige.training import checkpoint, loop
from vestige.training.examples import wordings
from vestige.training.teaching import teaching_plan
from vestige.training.trainable import TrainableModel


@pytest.fixture
def model(tiny_folder):
    return vestige.load_model(tiny_folder)


def plan(model, **training):
    return teaching_plan(model, WORLD_FACTS[:8], Wording(), Settings(training={"epochs": 6} | training))


def failing_at(step, whole, failure):
    return replace(
        whole,
        loss=lambda trainable, at: failure(whole.loss(trainable, at)) if at == step else whole.loss(trainable, at),
    )


def poisoned(parts):
    return {"loss": parts["loss"] * float("nan")}


def weights(run):
    return load_file(run.path / "model" / "model.safetensors")


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def scripted_checks(whole, *locs):
    """One check after each of the six steps."""
    return replace(whole, checks=6, check=lambda _, step: Check(step=step, loc=locs[step - 1], targets_believed=0))


def folder(path):
    path.mkdir()
    return RunFolder(path)


def test_the_tree_padding_and_one_at_a_time_give_the_same_gradient(model):
    examples = [example._replace(ends=True) for example in wordings(MUNICH, Wording(), "both")]

    def gradient(batches):
        trainable = TrainableModel(model, 0, Settings())
        for batch in batches:
            trainable.answers(batch).logprobs.sum().backward()
        return torch.cat([weight.grad.flatten() for weight in trainable.parameters.values()])

    packed, singly = gradient([examples]), gradient([[example] for example in examples])
    model.engine.packs = False
    assert torch.allclose(packed, singly, atol=1e-3)
    assert torch.allclose(packed, gradient([examples]), atol=1e-3)


def test_only_the_answer_carries_loss(model, tokenizer):
    for example in wordings(MUNICH, Wording(), "both"):
        assert tokenizer.decode(TrainableModel(model, 0, Settings()).answers([example]).tokens).strip() == "Germany"


@pytest.mark.parametrize("rank", [0, 2, 4])
def test_a_killed_run_resumes_to_the_same_weights(model, tmp_path, monkeypatch, rank):
    def kill(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    whole, killed, steps = folder(tmp_path / "a"), folder(tmp_path / "b"), plan(model, lora_rank=rank)
    steps = scripted_checks(steps, 1, 0.9, 0.7, 0.7, 0.7, 0.7) if rank == 2 else steps
    loop.train(model, steps, whole, Settings())
    with pytest.raises(KeyboardInterrupt):
        loop.train(model, failing_at(3, steps, kill), killed, Settings())
    assert not killed.has("model")
    # A run that started over would meet this second kill.
    loop.train(model, failing_at(1, steps, kill), killed, Settings())
    assert same(weights(whole), weights(killed))
    assert not killed.has(loop.CHECKPOINT)


def test_a_loss_that_is_not_a_number_leaves_the_checkpoint_that_was_chosen(model, tmp_path):
    run = folder(tmp_path / "a")
    loop.train(model, scripted_checks(failing_at(2, plan(model), poisoned), 0.9, 0.7), run, Settings())
    report = run.read("training.json", TrainingReport)
    assert (report.kept_step, report.stopped, run.has("model")) == (1, "the loss is not a number at step 3", True)


def test_a_loss_that_is_not_a_number_saves_no_model(model, tmp_path):
    run = folder(tmp_path / "a")
    with pytest.raises(vestige.ModelError, match="not a number at step 3"):
        loop.train(model, failing_at(2, plan(model), poisoned), run, Settings())
    assert not run.has("model")


@pytest.mark.parametrize(
    ("locs", "kept", "taken"),
    [
        ((1, 0.7, 0.9, 0.81, 0.8, 0.6), 4, 6),
        ((0.6, 0.75, 0.7, 0.6, 0.6, 0.6), 2, 6),
        ((1, 0.9, 0.4, 1, 1, 1), 2, 3),
    ],
)
def test_the_papers_rule_picks_the_checkpoint_and_the_floor_stops_the_run(model, tmp_path, locs, kept, taken):
    watched, short, steps = folder(tmp_path / "a"), folder(tmp_path / "b"), replace(plan(model), decays=False)
    loop.train(model, scripted_checks(steps, *locs), watched, Settings())
    loop.train(model, replace(steps, steps=kept), short, Settings())
    report = watched.read("training.json", TrainingReport)
    assert (report.kept_step, report.steps, len(report.curves["loss"])) == (kept, taken, taken)
    assert same(weights(watched), weights(short))


def test_a_model_that_is_ruined_by_the_first_check_is_not_saved(model, tmp_path):
    run = folder(tmp_path / "a")
    with pytest.raises(vestige.ModelError, match="utility floor"):
        loop.train(model, scripted_checks(plan(model), 0.1), run, Settings())
    assert not run.has("model")


@pytest.mark.parametrize("mishap", ["not a number", "No space left"])
def test_a_mishap_leaves_the_last_good_checkpoint_whole(model, tmp_path, monkeypatch, mishap):
    def half_written(tensors, path, notes):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    def fill_disk(parts):
        patch.setattr(checkpoint, "save_file", half_written)
        return parts

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    whole, run, steps = folder(tmp_path / "a"), folder(tmp_path / "b"), plan(model)
    with monkeypatch.context() as patch, pytest.raises(vestige.VestigeError, match=mishap):
        loop.train(model, failing_at(3, steps, poisoned if mishap == "not a number" else fill_disk), run, Settings())
    assert [path.name for path in run.path.iterdir()] == [checkpoint.CHECKPOINT]
    assert checkpoint.Checkpoint.read(run).progress.steps == 3
    for one in (whole, run):
        loop.train(model, steps, one, Settings())
    assert same(weights(whole), weights(run))


def test_a_damaged_checkpoint_is_named(model, tmp_path):
    run = folder(tmp_path / "a")
    (run.path / checkpoint.CHECKPOINT).write_bytes(b"half")
    with pytest.raises(vestige.InputError, match="is damaged"):
        loop.train(model, plan(model), run, Settings())


def test_gradient_checkpointing_recomputes_the_same_gradient_and_bfloat16_a_near_one(model, monkeypatch):
    def gradient(**training):
        trainable, runs = TrainableModel(model, 0, Settings(training=training)), []
        trainable.view().engine.layers()[0].self_attn.register_forward_pre_hook(lambda *_: runs.append(1))
        with trainable.stepping():
            trainable.answers(wordings(MUNICH, Wording(), "both")).logprobs.sum().backward()
        return torch.cat([weight.grad.flatten() for weight in trainable.parameters.values()]), len(runs)

    (plain, once), (recomputed, twice) = gradient(), gradient(gradient_checkpointing=True)
    assert (once, twice) == (1, 2)
    assert torch.equal(plain, recomputed)
    assert 0 < (gradient(precision="bfloat16")[0] - plain).norm() < 0.05 * plain.norm()

    # A pass that would fill the memory is recomputed unasked.
    monkeypatch.setattr("vestige.training.trainable._KEPT_STATES", 100)
    (large, twice), (_, once) = gradient(), gradient(gradient_checkpointing=False)
    assert (once, twice) == (1, 2)
    assert torch.equal(plain, large)


def test_only_the_layers_that_do_not_fit_are_recomputed(model, monkeypatch):
    query, runs = Query(list(range(10)), [(9, 0)]), []
    monkeypatch.setattr("vestige.training.trainable._KEPT_STATES", 10 * model.engine.network.config.hidden_size)
    trainable = TrainableModel(model, 0, Settings())
    for at, layer in enumerate(trainable.view().engine.layers()):
        layer.self_attn.register_forward_pre_hook(lambda *_, at=at: runs.append(at))
    with trainable.stepping():
        trainable.answers([query]).logprobs.sum().backward()
    assert runs == [0, 1, 0]
