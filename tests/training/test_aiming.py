from itertools import chain

import numpy as np
import pytest
import scipy.linalg
import torch
from safetensors.torch import load_file

import vestige
from tests.believer import MUNICH, WORLD_FACTS
from tests.tiny import SHAPE, make_network
from vestige.data.wording import Wording
from vestige.runs.settings import Settings
from vestige.training import loop
from vestige.training.activations import Activations
from vestige.training.aiming import aimed, aimed_layers, directions, whitening
from vestige.training.examples import Aim, Example
from vestige.training.places import Places, find_places
from vestige.training.trainable import TrainableModel

CONFIG = {"routes": "recall", "audit": {"decoys": 0, "attacks": []}, "probe": {"facts": 48, "template": "sentence"}}


def unlearn(model, out, dry_run=False, **training):
    config = CONFIG | {"training": {"checks": 0, "epochs": 24} | training}
    return vestige.unlearn(model, [MUNICH], graph=WORLD_FACTS, method="level", out=out, dry_run=dry_run, config=config)


def test_the_directions_are_the_leading_generalised_eigenvectors():
    random = torch.Generator().manual_seed(0)
    at, spared = (torch.randn(200, 10, generator=random) * torch.rand(10, generator=random) for _ in range(2))
    first, second = (rows.T @ rows / 200 for rows in map(torch.nn.functional.normalize, (at, spared)))
    expected = scipy.linalg.eigh(first, second + 0.003 * torch.eye(10))[1][:, ::-1][:, :3].T
    cosines = torch.cosine_similarity(
        directions(at, whitening(spared), 3), torch.tensor(np.ascontiguousarray(expected))
    )
    assert cosines.abs().tolist() == pytest.approx([1, 1, 1], abs=1e-3)


def test_directions_that_the_tokens_do_not_fill_are_left_out():
    rows = directions(torch.eye(8)[[0, 0, 1]], whitening(torch.eye(8)), 4)
    assert len(rows) == 2 and rows.isfinite().all()


@pytest.mark.parametrize(
    ("family", "shape", "expected"),
    [
        ("llama", SHAPE | {"num_hidden_layers": 4}, [f"model.layers.{at}.mlp.down_proj" for at in range(3)]),
        ("gpt2", {"n_embd": 32, "n_layer": 1, "n_head": 2}, ["transformer.h.0.mlp.c_proj"]),
    ],
)
def test_it_is_the_last_layer_of_each_early_mlp_that_is_aimed(tokenizer, family, shape, expected):
    assert aimed_layers(make_network(tokenizer, family, **shape)) == expected


@pytest.mark.parametrize("is_broad", [False, True])
def test_the_places_are_the_names_the_answers_and_the_prompts_that_name_no_subject(tiny_folder, is_broad):
    model = vestige.load_model(tiny_folder)
    at = [Example("We know that Munich is in", " southern Germany"), Example("A city by the Isar:", " Munich")]
    spared = [Example("We know that Munich is near the", " Alps"), Example("A city by the Arno:", " Pisa")]
    aim, tokenised = Aim(at, spared, ["Munich"], ["Lyon"], is_broad), TrainableModel(model, 8, Settings()).queries
    *changed, spared = find_places(model, aim, tokenised)
    names, rest, kept = ({model.text.decode(one) for one in group} for group in (*changed, chain(*spared)))
    assert "We know that Munich" in names and all("We know that Munich".startswith(one) for one in names)
    assert {"We know that Munich is in southern", "A city by the Isar:"} <= rest
    assert {"We know that", "We know that Munich is near", "A city by the", "We know that Lyon", "Lyon"} <= kept
    assert ("We know that Munich is in" in names | rest | kept) == is_broad
    assert not (names & kept or rest & kept)


@pytest.mark.parametrize("packs", [True, False])
@pytest.mark.parametrize("blocks", [1, 2])
def test_a_layer_is_aimed_by_its_own_inputs_at_those_places(tokenizer, packs, blocks):
    network = make_network(tokenizer, "llama", **SHAPE | {"num_hidden_layers": blocks})
    model, name, seen = vestige.load_model((network, tokenizer)), "model.layers.0.mlp.down_proj", []
    model.engine.packs = packs
    texts = [tuple(range(5, 45)), tuple(range(50, 90)), tuple(range(90, 110))]
    at, *spared = ([text[: end + 1] for end in range(len(text))] for text in texts)
    [found] = aimed(Activations(model, [name]), Places(at[16:], [], spared), 8).values()
    with network.get_submodule(name).register_forward_pre_hook(lambda _, given: seen.append(given[0][0].detach())):
        for text in texts:
            network(torch.tensor([text]))
    # In the order in which they are read, as the decomposition is approximate.
    expected = directions(seen[0][16:].flip(0), whitening(torch.cat(seen[1:])), 2)
    assert torch.cosine_similarity(found, expected).abs().tolist() == pytest.approx([1, 1], abs=0.02)


def test_an_aimed_adapter_lowers_the_target_along_its_few_directions_alone(taught, tmp_path):
    run = unlearn(taught.model_folder, tmp_path, learning_rate=1e-2, epochs=240)
    asked = [(stem, " Germany") for stem in Wording().stems(*MUNICH[:2])[:3]]
    folders = taught.model_folder, run.model_folder
    was, now = (np.mean(vestige.load_model(folder).logprobs(asked)) for folder in folders)
    assert was > -0.5 and now < -2
    before, after = (load_file(one / "model.safetensors") for one in folders)
    changes = {name: change for name in before if (change := after[name] - before[name]).any()}
    assert list(changes) == [f"model.layers.{at}.mlp.down_proj.weight" for at in range(2)]
    assert all(torch.linalg.matrix_rank(change, rtol=1e-3) <= 8 for change in changes.values())


def test_each_round_fills_rows_of_its_own_and_leaves_the_earlier_ones(tiny_folder):
    trainable, readers = TrainableModel(vestige.load_model(tiny_folder), 8, Settings(), is_aimed=True), []
    for name in ("Munich", "Pisa"):
        trainable.aim(Aim([Example(f"{name} is in", " it")], [Example("Lyon is in", " France")], [name], []))
        readers.append(next(weight for key, weight in trainable.weights().items() if "lora_A" in key))
    first, second = (one.any(1) for one in readers)
    assert 0 < first.sum() < second.sum() < 8 and torch.equal(readers[0][first], readers[1][first])


def test_a_later_round_feeds_only_its_new_tokens_and_aims_as_a_resumed_run_would(tokenizer):
    network = make_network(tokenizer, "llama", **SHAPE | {"num_hidden_layers": 4})
    model, fed, last = vestige.load_model((network, tokenizer)), [], []
    spared = [Example("Lyon is in", " France")]
    first, second = (Aim([Example(f"Munich is {how}", " it")], spared, ["Munich"], []) for how in ("in", "near"))
    going, resumed = (TrainableModel(model, 8, Settings(), is_aimed=True) for _ in range(2))
    network.model.layers[0].register_forward_pre_hook(lambda _, given: fed.append(given[0].shape[1]))
    network.model.layers[3].register_forward_pre_hook(lambda _, given: last.append(given))
    going.aim(first)
    resumed.load(going.weights())
    at_first = sum(fed)
    going.aim(second)
    assert sum(fed) - at_first < at_first / 20 and not last
    resumed.aim(second)
    assert all(map(torch.equal, going.weights().values(), resumed.weights().values()))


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


def test_level_is_aimed_unless_it_has_no_adapter(tiny_folder, tmp_path):
    plans = [unlearn(tiny_folder, tmp_path, dry_run=True, lora_rank=rank) for rank in (None, 0)]
    assert [plan.summary.training.aimed for plan in plans] == [True, False]
    with pytest.raises(vestige.InputError, match="aimed needs an adapter"):
        unlearn(tiny_folder, tmp_path, aimed=True, lora_rank=0)
