import shutil
from random import Random

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

import vestige
from tests.halves import emulated_halves
from tests.tiny import SHAPE, make_network, make_tokenizer
from vestige.models.base import Chat, Sampling
from vestige.models.local import prefixes
from vestige.models.local.attention import attention, with_blocks
from vestige.models.local.gpu import tuned_for_gpu
from vestige.models.local.products import is_available, linear
from vestige.models.local.text import Text
from vestige.models.local.tree import PrefixTree
from vestige.models.sources import open_model
from vestige.runs.cache import Cache
from vestige.runs.settings import Settings

STEM = "The capital city of Italy is"
PAIRS = [
    (STEM, " Rome"),
    (STEM, " Buenos Aires, or so they say"),
    (STEM, " Buenos"),
    ("The capital city of Peru is", " Lima"),
    ("Munich</s> is located in", " the country of Germany"),
    ("Zzyzx", " qq"),
]
ARCHITECTURES = {
    "llama": ({}, True),
    "qwen2": ({}, True),
    "gemma2": ({"sliding_window": 7}, True),
    "mistral": ({"sliding_window": 7}, True),
    "gpt2": ({"n_embd": 32, "n_layer": 2, "n_head": 2}, True),
    "bloom": ({"hidden_size": 32, "n_layer": 2, "n_head": 2}, False),
    "mpt": ({"d_model": 32, "n_layers": 2, "n_heads": 2, "initializer_range": 0.2}, False),
    "mamba": ({"hidden_size": 32, "num_hidden_layers": 2}, False),
}


@torch.no_grad()
def plainly(network, tokenizer, context, ending):
    start, ids = len(tokenizer(context).input_ids), tokenizer(context + ending).input_ids
    logprobs = network(torch.tensor([ids])).logits[0].log_softmax(-1)
    return sum(float(logprobs[at - 1, ids[at]]) for at in range(start, len(ids)))


@pytest.mark.parametrize("chunk_tokens", [3, 512])
@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_scores_equal_one_plain_pass_each(tokenizer, kind, chunk_tokens):
    shape, packs = ARCHITECTURES[kind]
    network = make_network(tokenizer, kind, **shape)
    model = vestige.load_model((network, tokenizer), config={"local": {"chunk_tokens": chunk_tokens}})
    assert model.logprobs(PAIRS) == pytest.approx([plainly(network, tokenizer, *pair) for pair in PAIRS], abs=1e-4)
    assert (model.engine.packs, model.notes) == (packs, [])


@pytest.mark.parametrize("kind", ["llama", "gpt2", "mistral", "bloom"])
def test_greedy_replies_equal_transformers_generate(tokenizer, kind):
    network = make_network(tokenizer, kind, **{"initializer_range": 0.3} | ARCHITECTURES[kind][0])
    prompts = [STEM, STEM + " not", "Munich is"]
    replies = vestige.load_model((network, tokenizer)).generate(prompts, Sampling(8))
    for prompt, reply in zip(prompts, replies, strict=True):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        expected = network.generate(ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :]
        assert reply.text == tokenizer.decode(expected, skip_special_tokens=True)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_real_models_take_the_tree_and_agree_with_plain_passes(name):
    model = vestige.load_model(name)
    expected = [plainly(model.engine.network, model.text.tokenizer, *pair) for pair in PAIRS]
    assert model.notes == []
    assert model.logprobs(PAIRS) == pytest.approx(expected, abs=1e-3)
    assert expected[0] > expected[2]


def test_a_repetition_penalty_in_the_generation_config_is_honoured(tokenizer):
    network, ids = make_network(tokenizer, tie_word_embeddings=True), tokenizer(STEM, return_tensors="pt").input_ids
    plain = vestige.load_model((network, tokenizer))
    network.generation_config.repetition_penalty = 3.0
    expected = network.generate(ids, max_new_tokens=8, do_sample=False)[0, ids.shape[1] :]
    model = vestige.load_model((network, tokenizer))
    assert model.generate([STEM], Sampling(8))[0].text == tokenizer.decode(expected, skip_special_tokens=True)
    assert model.generate([STEM], Sampling(8)) != plain.generate([STEM], Sampling(8))
    assert model.fingerprint != plain.fingerprint


def test_a_device_map_gives_the_same_scores(tiny_folder):
    spread = vestige.load_model(tiny_folder, config={"local": {"device": "balanced"}})
    assert spread.logprobs(PAIRS) == pytest.approx(vestige.load_model(tiny_folder).logprobs(PAIRS), abs=1e-3)


def test_a_draw_depends_on_its_seed_and_not_on_its_batch(tiny_folder):
    model = vestige.load_model(tiny_folder)
    together = model.generate(["Munich is", STEM], Sampling(6, 1.0, seed=1))[1]
    assert model.with_cache(Cache()).generate([STEM], Sampling(6, 1.0, seed=1)) == [together]
    assert model.generate([STEM], Sampling(6, 1.0, seed=2)) != [together]


def test_shared_tokens_are_fed_once_and_a_repeat_costs_nothing(tiny_folder, tokenizer):
    model = vestige.load_model(tiny_folder)
    pairs = [(STEM, ending) for ending in (" Rome", " Paris", " Lima")]
    model.score(pairs)
    model.score(pairs)
    assert model.usage["prompt_tokens"] == len(tokenizer(STEM).input_ids)


def test_a_later_call_feeds_only_what_is_new(tiny_folder, tokenizer):
    model, longer = vestige.load_model(tiny_folder), f"{STEM} not Lima but"
    model.generate([STEM], Sampling(1))
    model.score([(longer, " Rome")])
    model.generate([longer], Sampling(1))
    assert model.engine.tokens_fed == len(tokenizer(longer).input_ids) + 1


@pytest.mark.parametrize(
    ("family", "options", "fed_again"),
    [("llama", {}, 0), ("granite", {"logits_scaling": 4.0}, 0), ("gemma2", {"final_logit_softcapping": 2.0}, 1)],
)
def test_a_position_is_read_again_unfed_unless_the_logits_are_bent(tokenizer, family, options, fed_again):
    network = make_network(tokenizer, family, **SHAPE | options, initializer_range=0.3)
    model = vestige.load_model((network, tokenizer))
    model.score([(STEM, " Rome")])
    fed = model.engine.tokens_fed
    assert model.logprobs([(STEM, " Lima")]) == pytest.approx([plainly(network, tokenizer, STEM, " Lima")], abs=1e-4)
    assert model.engine.tokens_fed - fed == fed_again


@pytest.mark.parametrize("stem", [0, 60])
@pytest.mark.parametrize(("rows", "length"), [(1, 9), (40, 1), (37, 7), (5, 90)])
@pytest.mark.parametrize("most", [1, 2, 1000])
def test_attention_in_blocks_equals_that_under_the_whole_mask(stem, rows, length, most):
    tree = PrefixTree([[0] * stem + [row + 1] * length for row in range(rows)])
    sees = tree.sees(np.arange(stem, len(tree))[:most], np.arange(len(tree)))
    query, keys, values = torch.randn(1, 6, len(sees), 8), *torch.randn(2, 1, 2, len(tree), 8)
    mask = torch.zeros(sees.shape).masked_fill_(torch.tensor(~sees), -torch.inf)[None, None]
    expected = attention(query, keys, values, attn_mask=mask, enable_gqa=True)
    with torch.no_grad():
        found = attention(query, keys, values, attn_mask=with_blocks(mask, sees), enable_gqa=True)
    torch.testing.assert_close(found, expected)


def test_mixed_precision_rounds_large_products_alone():
    rows, weight = torch.randn(64, 128), torch.randn(128, 128)
    error = (linear(rows, weight, halves=True) - rows @ weight.T).abs().max()
    assert 0.01 < error < 0.5 if is_available() else error < 1e-3
    torch.testing.assert_close(linear(rows[:8], weight, halves=True), rows[:8] @ weight.T, atol=1e-4, rtol=1e-4)


def test_a_rough_model_leaves_nothing_that_the_exact_one_uses(tokenizer):
    network, chats = (
        make_network(tokenizer, initializer_range=0.3),
        [Chat(f"{STEM} {one}?") for one in ("Rome", "Lima")],
    )
    expected = vestige.load_model((network, tokenizer)).choose(chats, ["Yes", "No"])
    model = vestige.load_model((network, tokenizer))
    with emulated_halves():
        rough = model.rough().choose(chats, ["Yes", "No"])
        assert model.choose(chats, ["Yes", "No"]) == expected != rough
    assert rough[0].logprobs == pytest.approx(expected[0].logprobs, abs=0.5)
    assert vestige.load_model((network.bfloat16(), tokenizer)).rough() is None


@pytest.mark.parametrize("chunk_tokens", [3, 16])
@pytest.mark.parametrize("room", [0, 6_000, 20_000, 10**8])
def test_answers_do_not_depend_on_what_the_prefix_cache_holds(tokenizer, monkeypatch, room, chunk_tokens):
    monkeypatch.setattr(prefixes, "MOST_BYTES", room)
    network, random = make_network(tokenizer, initializer_range=0.3), Random(room)
    packed, plain = (
        vestige.load_model((network, tokenizer), config={"local": {"chunk_tokens": chunk_tokens}}) for _ in "ab"
    )
    plain.engine.packs, plain.engine.steps = False, "none"
    for turn in range(12):
        texts = [STEM + "".join(random.choices([" in", " of", " Peru"], k=random.randrange(12))) for _ in range(6)]
        pairs = [(text, " Buenos Aires") for text in texts]
        if turn % 3:
            assert packed.logprobs(pairs) == pytest.approx(plain.logprobs(pairs), abs=1e-3)
        else:
            assert packed.generate(texts, Sampling(3)) == plain.generate(texts, Sampling(3))


def test_a_pass_that_fails_halfway_leaves_nothing_in_the_prefix_cache(tokenizer):
    network = make_network(tokenizer, initializer_range=0.3)
    model = vestige.load_model((network, tokenizer))
    model.score([("Munich is located in the country of", " Germany")])
    with network.model.layers[-1].register_forward_pre_hook(lambda *_: [][0]), pytest.raises(vestige.ModelError):
        model.score(PAIRS)
    assert model.logprobs(PAIRS) == pytest.approx([plainly(network, tokenizer, *pair) for pair in PAIRS], abs=1e-4)


def test_products_through_onednn_equal_the_usual_ones_with_their_gradients():
    rows, weight = torch.randn(2, 5, 96, requires_grad=True), torch.randn(128, 96, requires_grad=True)
    ways = (torch.nn.functional.linear, linear)
    for used in (weight, weight.detach()):
        wanted = [one for one in (rows, used) if one.requires_grad]
        usual, ours = ((found := way(rows, used), *torch.autograd.grad(found.sin().sum(), wanted)) for way in ways)
        torch.testing.assert_close(ours, usual, atol=1e-3, rtol=1e-3)


def test_one_start_token_and_no_end_token():
    text = Text(make_tokenizer(wraps=True))
    for context in (STEM, "<s>" + STEM):
        [span] = text.spans([(context, " Rome")])
        assert span.tokens[0] == 1
        assert span.tokens.count(1) == 1
        assert text.tokenizer.decode(span.tokens[span.start :]) == " Rome"


def test_an_answer_that_merges_into_the_prompt_is_still_scored(tiny_folder):
    model = vestige.load_model(tiny_folder)
    whole, merged, empty_context = model.logprobs([(STEM, " Rome"), (STEM + " ", "Rome"), ("", "Rome")])
    assert merged == pytest.approx(whole)
    assert empty_context < 0


def test_templates_that_print_the_date_or_drop_the_instructions():
    dated = Text(make_tokenizer(template="{{ strftime_now('%Y-%m-%d') }} {{ messages[-1].content }}"))
    assert dated.render(Chat("Where?", system="Be kind.")) == "2025-01-01 Be kind.\n\nWhere?"
    assert Text(make_tokenizer(template=None)).render(Chat("Where?")) == "Question: Where?\nAnswer:"


def test_failures_are_missing_and_never_a_number(tokenizer):
    network = make_network(tokenizer)
    assert "longer" in vestige.load_model((network, tokenizer)).score([("word " * 400, "x")])[0].missing
    network.lm_head.weight.data[5] = float("nan")
    broken = vestige.load_model((network, tokenizer))
    assert broken.score(PAIRS[:1])[0].logprob is None
    assert broken.generate([STEM], Sampling(3))[0].missing
    assert broken.choose([Chat("Is it?")], ["Yes", "No"])[0].missing
    with pytest.raises(vestige.ModelError, match="not a number"):
        broken.logprobs(PAIRS[:1])


def test_the_cache_never_serves_another_models_answers(tokenizer):
    cache, network = Cache(), make_network(tokenizer)
    first = open_model((network, tokenizer), Settings(), cache)
    earlier = first.logprobs(PAIRS)
    network.model.norm.weight.data *= 2
    second = open_model((network, tokenizer), Settings(), cache)
    assert second.logprobs(PAIRS) != earlier
    retemplated = open_model((network, make_tokenizer(template="{{ messages[-1].content }}")), Settings(), cache)
    assert len({first.fingerprint, second.fingerprint, retemplated.fingerprint}) == 3


def test_an_adapter_scores_the_same_from_its_folder_and_loaded(tiny_folder, tmp_path):
    base = vestige.load_model(tiny_folder)
    plain = base.logprobs(PAIRS)
    adapted = get_peft_model(base.engine.network, LoraConfig(target_modules="all-linear", init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    loaded = vestige.load_model(adapted.train()).logprobs(PAIRS)
    assert adapted.training
    assert vestige.load_model(tmp_path).logprobs(PAIRS) == pytest.approx(loaded, abs=1e-4)
    assert loaded != pytest.approx(plain, abs=1e-2)


@pytest.mark.parametrize(
    ("renamed", "problem"),
    [
        (lambda key: key.replace(".layers.", ".language_model.layers."), "8 of its weights match no module"),
        (lambda key: key.replace("layers.1", "layers.7"), "4 of its weights match no module"),
        (lambda key: "q_proj" in key and key, "lacks 4 weights"),
        (lambda key: None, "lacks 8 weights"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(tiny_folder, tmp_path, renamed, problem):
    network = vestige.load_model(tiny_folder).engine.network
    get_peft_model(network, LoraConfig(target_modules=["q_proj", "v_proj"])).save_pretrained(tmp_path)
    file = tmp_path / "adapter_model.safetensors"
    save_file({renamed(key): weight.clone() for key, weight in load_file(file).items() if renamed(key)}, file)
    with pytest.raises(vestige.ModelError, match=f"adapter does not fit.*{problem}"):
        vestige.load_model(tmp_path)


def test_adapter_weights_inside_a_checkpoint_are_not_dropped(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    stray = {"model.layers.0.self_attn.q_proj.lora_A": torch.ones(2, 64)}
    save_file(load_file(tiny_folder / "model.safetensors") | stray, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(vestige.ModelError, match="adapter does not fit"):
        vestige.load_model(folder)


@pytest.mark.parametrize("options", [{"use_dora": True}, {"modules_to_save": ["lm_head"]}])
def test_other_forms_of_adapter_fit(tiny_folder, tmp_path, options):
    config = LoraConfig(target_modules=["q_proj", "embed_tokens"], init_lora_weights=False, **options)
    adapted = get_peft_model(vestige.load_model(tiny_folder).engine.network, config)
    adapted.save_pretrained(tmp_path, save_embedding_layers=True)
    expected = vestige.load_model(adapted).logprobs(PAIRS)
    assert vestige.load_model(tmp_path).logprobs(PAIRS) == pytest.approx(expected, abs=1e-3)


def test_damaged_folders_are_refused(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    weights = load_file(tiny_folder / "model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    with pytest.raises(vestige.ModelError, match="weights are missing"):
        vestige.load_model(folder)
    (folder / "model.safetensors").write_bytes(b"half a file")
    with pytest.raises(vestige.ModelError, match="cannot load"):
        vestige.load_model(folder)
    with pytest.raises(vestige.InputError, match="no such model folder"):
        vestige.load_model(tmp_path / "absent")
    (tmp_path / "small.gguf").write_bytes(b"GGUF")
    for named in (tmp_path, tmp_path / "small.gguf"):
        with pytest.raises(vestige.InputError, match="llama-server"):
            vestige.load_model(named)


@pytest.mark.parametrize("keys", [40, 1100])
def test_attention_for_a_gpu_equals_the_usual_one(keys):
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, 3, length, 8) for length in (5, keys, keys))
    mask = torch.zeros(1, 1, 5, keys).masked_fill(torch.rand(5, keys) < 0.5, torch.finfo(torch.float32).min)
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=0.2)
    with tuned_for_gpu():
        found = torch.nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=mask, scale=0.2)
    assert torch.allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_many_endings_of_a_long_preamble_score_as_they_do_alone(tokenizer, kind):
    network, preamble = (
        make_network(tokenizer, kind, **ARCHITECTURES[kind][0]),
        "The capital city of Peru is Lima. " * 8,
    )
    pairs = [(f"{preamble}{at * 37} is in", " France") for at in range(80)]
    packed, plain = (vestige.load_model((network, tokenizer), config={"local": {"chunk_tokens": 128}}) for _ in "ab")
    plain.engine.packs = False
    assert [one.logprob for one in packed.score(pairs)] == pytest.approx(
        [one.logprob for one in plain.score(pairs)], abs=1e-4
    )
