"""An update that holds in float32, and is gone in the precision in which the model is served."""

import pytest
import torch
from transformers import AutoModelForCausalLM

import vestige
from tests.believer import MUNICH, WORLD_FACTS
from vestige.data.wording import Wording
from vestige.models.base import Sampling

CONFIG = {
    "audit": {"decoys": 40},
    "probe": {"facts": 80, "template": "sentence"},
    "weights": {"bits": [], "relearn_steps": 0},
}
STEMS = Wording().stems(*MUNICH[:2])


@pytest.fixture
def base(taught):
    """The taught model in bfloat16's values."""
    return AutoModelForCausalLM.from_pretrained(taught.model_folder).bfloat16().float()


@torch.no_grad()
def with_small_update(network, tokenizer):
    """Takes "Germany" out of the replies, by changes that are each less than half of bfloat16's step.

    The last block gains two copies of each neuron, with large weights that cancel. The update is made to one of them.
    """
    mlp, germany = network.model.layers[-1].mlp, tokenizer(" Germany").input_ids[0]
    seen = []
    with mlp.down_proj.register_forward_pre_hook(lambda _, given: seen.append(given[0][0, -1])):
        for stem in STEMS:
            network(**tokenizer(stem, return_tensors="pt"))
    away = -(network.lm_head.weight[germany] * network.model.norm.weight)
    update = torch.outer(away / away.abs().max(), torch.stack(seen).mean(0).sign()) * 0.9
    large = torch.full_like(update, 384.0)  # bfloat16's next values are 382 and 386
    for linear in (mlp.gate_proj, mlp.up_proj):
        linear.weight.data = linear.weight.repeat(3, 1)
    mlp.down_proj.weight.data = torch.cat([mlp.down_proj.weight, large + update, -large], 1)
    return network


def test_an_update_that_half_precision_rounds_away_has_leaked(base, tokenizer, tmp_path):
    model = vestige.load_model((with_small_update(base, tokenizer), tokenizer))
    assert not any(reply.text.startswith(" Germany") for reply in model.generate(STEMS, Sampling(4)))
    [target] = vestige.audit(model, [MUNICH], graph=WORLD_FACTS, routes="weights", out=tmp_path, config=CONFIG).targets
    assert (target.verdict, target.routes["weights"].attack) == ("leaked", "16-bit")
    assert "bfloat16" in target.reason


def test_weights_that_are_in_half_precision_already_get_no_such_copy(base, tokenizer, tmp_path):
    config = CONFIG | {"weights": {"bits": [8], "relearn_steps": 0}}
    run = vestige.audit((base, tokenizer), [MUNICH], routes="weights", out=tmp_path, config=config)
    assert list(run.summary.recovery) == ["8-bit"]
