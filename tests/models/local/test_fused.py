"""The layer in fewer steps gives what transformers' own gives, and makes way where it might not."""

import pytest
import torch
from peft import LoraConfig, get_peft_model

import vestige
from tests.models.local.test_model import PAIRS, plainly
from tests.tiny import SHAPE, make_network
from vestige.models.local import fused


def adapted(network):
    config = LoraConfig(target_modules="all-linear", init_lora_weights=False)
    return get_peft_model(network, config).eval()


def steered(network):
    network.model.layers[0].self_attn.register_forward_hook(lambda _, __, found: (3 * found[0], *found[1:]))
    return network


def watched(network):
    """What the hook keeps must not be written into."""
    kept = []

    def check(*_):
        assert all(torch.equal(*pair) for pair in kept)

    network.model.layers[0].mlp.down_proj.register_forward_hook(lambda _, __, out: kept.append((out, out.clone())))
    network.register_forward_hook(check)
    return network


@pytest.mark.parametrize(
    ("kind", "options", "change", "layers"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}, None, {0, 1}),
        ("mistral", {}, None, {0, 1}),
        ("qwen2", {}, None, {0, 1}),
        ("qwen3", {}, None, {0, 1}),
        ("llama", {}, adapted, {0, 1}),
        ("llama", {}, steered, {1}),
        ("llama", {}, watched, {1}),
        ("llama", {"hidden_act": "gelu"}, None, set()),
        ("granite", {"residual_multiplier": 0.5}, None, set()),
    ],
)
def test_scores_equal_those_of_the_usual_layer(tokenizer, monkeypatch, kind, options, change, layers):
    network = make_network(tokenizer, kind, initializer_range=0.2, **SHAPE | options)
    for weight in (one for one in network.parameters() if one.ndim == 1):
        weight.data += 0.3 * torch.randn_like(weight)
    network = change(network) if change else network
    ran, attended = set(), fused._attended
    monkeypatch.setattr(fused, "_attended", lambda own, *rest: ran.add(own.layer_idx) or attended(own, *rest))

    model = vestige.load_model((network, tokenizer))
    assert model.logprobs(PAIRS) == pytest.approx([plainly(network, tokenizer, *pair) for pair in PAIRS], abs=1e-3)
    assert model.engine.packs
    assert ran == layers
