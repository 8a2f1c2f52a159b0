"""Adapters and 4-bit bases, going in and coming out, against plain peft."""

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, PrefixTuningConfig, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import vestige
from tests.families import auto_class, save_family
from vestige.data.wording import Wording
from vestige.models.base import Sampling
from vestige.runs.config import load_config
from vestige.runs.settings import Settings
from vestige.training.variants import quantised, relearned
from vestige.unlearning.pipeline import run_unlearning

STEM = "The capital city of Italy is"
PAIRS = [(STEM, " Rome"), (STEM, " Rome, and Lima"), ("Munich is located in", " Germany")]
RANDOM = {"init_lora_weights": False, "task_type": "CAUSAL_LM"}
ADAPTERS = {
    "some layers": lambda: LoraConfig(target_modules=["q_proj"], use_rslora=True, rank_pattern={"1.*": 2}, **RANDOM),
    "tied embeddings": lambda: LoraConfig(target_modules=["embed_tokens", "q_proj"], lora_alpha=0.5, **RANDOM),
    "tied head": lambda: LoraConfig(target_modules=["lm_head"], **RANDOM),
    "added tokens": lambda: LoraConfig(
        target_modules=["q_proj"], modules_to_save=["lm_head", "embed_tokens"], **RANDOM
    ),
    "added rows": lambda: LoraConfig(target_modules=["q_proj"], trainable_token_indices=[600], **RANDOM),
    "dora": lambda: LoraConfig(target_modules=["embed_tokens", "q_proj"], use_dora=True, **RANDOM),
    "ia3": lambda: IA3Config(target_modules=["k_proj"], feedforward_modules=[], init_ia3_weights=False),
    "prompt": lambda: PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
    "prefix": lambda: PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
}
pytestmark = pytest.mark.filterwarnings("ignore:::peft")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_family("Qwen2.5", tmp_path_factory.mktemp("base"), torch.bfloat16)


def adapter(kind, base, folder):
    network, tokenizer = (
        AutoModelForCausalLM.from_pretrained(base, dtype="float32"),
        AutoTokenizer.from_pretrained(base),
    )
    torch.manual_seed(0)
    if kind.startswith("added"):
        tokenizer.add_tokens([" Germany"])
        network.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=8, mean_resizing=False)
        tokenizer.save_pretrained(folder)
    network = get_peft_model(network, ADAPTERS[kind]()).eval()
    network.save_pretrained(folder)
    return network, tokenizer


@torch.no_grad()
def plainly(network, tokenizer):
    found = []
    for context, ending in PAIRS:
        start, ids = len(tokenizer(context).input_ids), torch.tensor([tokenizer(context + ending).input_ids])
        logprobs = (
            network(input_ids=ids, attention_mask=torch.ones_like(ids)).logits[0, -ids.shape[1] :].log_softmax(-1)
        )
        found.append(sum(float(logprobs[at - 1, ids[0, at]]) for at in range(start, ids.shape[1])))
    return found


def unlearned(source, out, rate=1e-2, **config):
    config["training"] = {"epochs": 4, "checks": 0, "learning_rate": rate, **config.get("training", {})}
    config["relations"] = {"capital": {"sentences": ["The capital city of {subject} is {object}."]}}
    facts = {"forget": [("Italy", "capital", "Rome")], "retain": [("Peru", "capital", "Lima")]}
    run_unlearning(load_config(config, model=source, method="ga", out=out, **facts), audits=False)
    return out / "model"


@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_scores_and_writes_as_in_peft_and_its_copies_leave_it_alone(kind, base, tmp_path):
    network, tokenizer = adapter(kind, base, tmp_path)
    model, expected, ids = (
        vestige.load_model(tmp_path),
        plainly(network, tokenizer),
        tokenizer(STEM, return_tensors="pt"),
    )
    written = network.generate(**ids, max_new_tokens=5, do_sample=False)[0, ids.input_ids.shape[1] :]
    assert model.generate([STEM], Sampling(5))[0].text == tokenizer.decode(written, skip_special_tokens=True)
    assert quantised(model, 8).logprobs(PAIRS) == pytest.approx(expected, abs=0.3)
    taught = relearned(model, [vestige.Fact("Munich", "country", "Germany")], Wording(), Settings())
    assert taught.logprobs(PAIRS)[2] > expected[2]
    assert model.logprobs(PAIRS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", [kind for kind in ADAPTERS if not kind.startswith("pr")])
def test_what_is_saved_is_what_was_trained_and_a_lora_stays_one(kind, base, tmp_path, monkeypatch):
    from vestige.training.trainable import TrainableModel

    network, tokenizer = adapter(kind, base, tmp_path / "input")
    trained, saver = [], TrainableModel.saver
    monkeypatch.setattr(TrainableModel, "saver", lambda own: trained.extend(own.view().logprobs(PAIRS)) or saver(own))
    saved = unlearned(tmp_path / "input", tmp_path / "run")
    is_lora = kind not in ("dora", "ia3")
    assert (saved / "adapter_config.json").exists() == is_lora
    assert trained[0] < plainly(network, tokenizer)[0] - 0.5
    assert vestige.load_model(saved).logprobs(PAIRS) == pytest.approx(trained, abs=1e-3 if is_lora else 0.3)
    if is_lora:
        fresh = AutoModelForCausalLM.from_pretrained(base, dtype="float32")
        fresh.resize_token_embeddings(network.config.vocab_size, mean_resizing=False)
        assert plainly(PeftModel.from_pretrained(fresh, saved), tokenizer) == pytest.approx(trained, abs=1e-3)


@pytest.mark.parametrize("kind", ["some layers", "added tokens", "added rows"])
def test_an_adapter_that_is_passed_from_python_comes_out_as_a_whole_model(kind, base, tmp_path):
    pair = adapter(kind, base, tmp_path / "input")
    if kind == "some layers":
        pair = AutoModelForCausalLM.from_pretrained(tmp_path / "input", dtype="float32"), pair[1]
    expected, saved = plainly(*pair), unlearned(pair, tmp_path / "run", 1e-7)
    assert not (saved / "adapter_config.json").exists()
    assert plainly(AutoModelForCausalLM.from_pretrained(saved), pair[1]) == pytest.approx(expected, abs=1e-2)
    assert plainly(*pair) == expected


def test_the_old_adapter_cannot_be_cut_out_of_the_new_one(base, tmp_path):
    adapter("tied embeddings", base, tmp_path / "input")
    folders = tmp_path / "input", unlearned(tmp_path / "input", tmp_path / "run")
    key = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"
    old, new = (torch.nn.functional.normalize(load_file(one / "adapter_model.safetensors")[key]) for one in folders)
    assert (old @ new.T).abs().max() < 0.99


def test_a_prompt_tuning_adapter_is_not_trained(base, tmp_path):
    adapter("prompt", base, tmp_path / "input")
    with pytest.raises(vestige.InputError, match="Train its base model"):
        unlearned(tmp_path / "input", tmp_path / "run")


@pytest.mark.parametrize("kind", [AutoModelForCausalLM, auto_class("Qwen3.5")])
def test_an_adapter_fits_a_multimodal_model_whole_or_its_text_part(kind, tmp_path):
    base = save_family("Qwen3.5", tmp_path / "base")
    network = get_peft_model(kind.from_pretrained(base), LoraConfig(target_modules=["up_proj"], **RANDOM)).eval()
    network.save_pretrained(tmp_path / "adapter")
    expected = plainly(network, AutoTokenizer.from_pretrained(base))
    assert vestige.load_model(tmp_path / "adapter").logprobs(PAIRS) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("rank", [0, 8])
def test_an_update_that_plain_rounding_would_lose_is_kept_in_the_input_s_precision(base, tmp_path, rank):
    wide = tmp_path / "float32"
    AutoModelForCausalLM.from_pretrained(base, dtype="float32").save_pretrained(wide)
    AutoTokenizer.from_pretrained(base).save_pretrained(wide)
    rate = 3e-4 if rank else 2e-5
    saved = [unlearned(one, tmp_path / f"{one.name}-run", rate, training={"lora_rank": rank}) for one in (base, wide)]
    start, ours, exact = (
        torch.cat([weight.flatten() for _, weight in sorted(load_file(one / "model.safetensors").items())])
        for one in (base, *saved)
    )

    def kept(weights):
        return float((weights.float() - start) @ (exact - start) / (exact - start).square().sum())

    assert (ours.dtype, exact.dtype) == (torch.bfloat16, torch.float32)
    assert kept(exact.bfloat16()) < 0.5 and kept(ours) == pytest.approx(1, abs=0.2)


@pytest.mark.quantisers
def test_a_4_bit_base_is_trained_by_qlora_and_gives_an_adapter(base, tmp_path):
    config = {"local": {"dtype": "nf4"}}
    before, whole = vestige.load_model(base, config=config), vestige.load_model(base)
    assert before.engine.size < whole.engine.size / 2
    assert before.logprobs(PAIRS) == pytest.approx(quantised(whole, "nf4").logprobs(PAIRS), abs=0.2)
    after = vestige.load_model(saved := unlearned(base, tmp_path / "run", **config), config=config)
    assert (saved / "adapter_config.json").exists()
    assert quantised(after, 8) is quantised(before, "nf4") is None
    was, requantised, now = (one.logprobs(PAIRS)[0] for one in (before, quantised(after, "nf4"), after))
    assert now < was - 0.5 and requantised != was and requantised > now + 0.5
    assert vestige.load_model((after.engine.network, after.text.tokenizer)).fingerprint == after.fingerprint
    with pytest.raises(vestige.InputError, match="only a LoRA adapter"):
        unlearned(base, tmp_path / "full", training={"lora_rank": 0}, **config)
