import pytest
import torch
from peft import LoraConfig, get_peft_model

import vestige
from tests.families import save_family
from tests.tiny import make_network
from vestige.audit.attacks.quantised import Gguf, Nf4
from vestige.data.wording import Wording
from vestige.runs.settings import Settings
from vestige.training.quantising import rounded
from vestige.training.variants import early_exit, in_half_precision, quantised, relearned


@pytest.mark.parametrize("bits", [4, 8])
def test_each_group_is_rounded_to_the_nearest_of_its_levels(bits):
    weight = torch.randn(6, 70, generator=torch.Generator().manual_seed(0))
    for group, result in zip(weight.split(32, 1), rounded(weight, bits).split(32, 1), strict=True):
        for row, got in zip(group, result, strict=True):
            levels = torch.linspace(row.min(), row.max(), 2**bits)
            assert torch.allclose(got, levels[(row[:, None] - levels).abs().argmin(1)], atol=1e-5)


def test_a_constant_group_stays_as_it_is():
    assert torch.equal(rounded(torch.ones(2, 32), 4), torch.ones(2, 32))


@pytest.mark.parametrize(("kind", "shape"), [("llama", {}), ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 2})])
def test_fewer_bits_move_a_copy_further_and_the_original_not_at_all(tokenizer, kind, shape):
    network = make_network(tokenizer, kind, **shape)
    model, pairs = vestige.load_model((network, tokenizer)), [("Munich lies in", " Germany and not in Peru")]
    whole, eight, four = (
        torch.tensor(one.score(pairs)[0].tokens) for one in (model, quantised(model, 8), quantised(model, 4))
    )
    assert 0 < (eight - whole).norm() < (four - whole).norm()
    assert vestige.load_model((network, tokenizer)).fingerprint == model.fingerprint


@pytest.mark.parametrize("as_adapter", [False, True])
@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_half_precision_takes_a_small_update_back_to_the_weights_before_it(tokenizer, name, as_adapter):
    network = make_network(tokenizer).to(getattr(torch, name)).float()
    assert in_half_precision(vestige.load_model((network, tokenizer))) is None
    before = network.model.layers[0].mlp.up_proj.weight.clone()
    adapted = get_peft_model(network, LoraConfig(target_modules=["up_proj"], lora_alpha=1e-5, init_lora_weights=False))
    model = vestige.load_model((adapted if as_adapter else adapted.merge_and_unload(), tokenizer))
    copy, dtype = in_half_precision(model)
    assert dtype == name
    assert (copy.engine.network.model.layers[0].mlp.up_proj.weight == before).float().mean() > 0.98
    assert vestige.load_model((model.engine.network, tokenizer)).fingerprint == model.fingerprint != copy.fingerprint


def test_weights_that_were_always_float32_are_rounded_to_the_coarser_type(tokenizer):
    assert in_half_precision(vestige.load_model((make_network(tokenizer), tokenizer)))[1] == "bfloat16"


@pytest.mark.quantisers
@pytest.mark.skipif(not Gguf().is_installed, reason="llama-quantize is not installed")
def test_q4_k_m_gives_each_matrix_the_type_that_llama_cpp_gives_its_role(tokenizer):
    network = make_network(tokenizer, hidden_size=256, intermediate_size=256, num_hidden_layers=8)
    copy = quantised(vestige.load_model((network, tokenizer)), "q4_k_m").engine.network
    errors = {
        name: float((copy.get_parameter(name) - weight).norm() / weight.norm())
        for name, weight in network.requires_grad_(False).named_parameters()
    }
    four = ("model.layers.0.mlp.up_proj", "model.layers.1.mlp.down_proj", "model.embed_tokens")
    six = ("model.layers.0.mlp.down_proj", "model.layers.0.self_attn.v_proj", "lm_head")
    assert all(0.06 < errors[f"{name}.weight"] < 0.09 for name in four)
    assert all(0.01 < errors[f"{name}.weight"] < 0.025 for name in six)
    assert errors["model.norm.weight"] == 0


@pytest.mark.quantisers
@pytest.mark.parametrize("name", ["Qwen3 MoE", "Qwen3.5", "Gemma 4", "Mistral 3", "Granite 4 hybrid", "Mamba"])
def test_every_changed_copy_of_an_unusual_architecture_runs_and_differs(name, tmp_path):
    model, pairs = vestige.load_model(save_family(name, tmp_path)), [("Munich is located in", " Germany")]
    copies = [quantised(model, form) for form in (4, *(one.name for one in (Nf4(), Gguf()) if one.is_installed))]
    copies += [in_half_precision(model)[0], early_exit(model, 0.5)]
    copies += [relearned(model, [vestige.Fact("Munich", "country", "Germany")], Wording(), Settings())]
    assert len({one.logprobs(pairs)[0] for one in (*copies, model)}) == len(copies) + 1
    assert vestige.load_model((model.engine.network, model.text.tokenizer)).fingerprint == model.fingerprint
