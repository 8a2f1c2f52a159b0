"""Tiny transformers models with random weights, and a tokenizer for them, made without a download."""

from itertools import pairwise

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from tests.believer import WORLD_FACTS
from vestige.data.wording import Wording

TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}{{ ' ' if m.role == 'assistant' else '\n' }}{{ m.content }}</s>{% endfor %}"
    "<s>assistant"
)
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
}


def make_tokenizer(wraps=False, template=TEMPLATE):
    """Its padding token is its end token. With `wraps`, it puts a start and an end token around every text."""
    wording = Wording()
    corpus = [
        text + wording.ending(o) for s, r, o in WORLD_FACTS for text in wording.stems(s, r) + wording.questions(s, r)
    ]
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1400, special_tokens=["</s>", "<s>"], initial_alphabet=alphabet)
    core.train_from_iterator([*corpus, *["Yes No Unknown user assistant"] * 50], trainer)
    if wraps:
        core.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("</s>", 0), ("<s>", 1)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", pad_token="</s>")
    tokenizer.chat_template = template
    return tokenizer


def make_network(tokenizer, kind="llama", seed=0, **overrides):
    shape = SHAPE if kind in ("llama", "mistral", "qwen2", "gemma2") else {}
    special = {"bos_token_id": 1, "eos_token_id": 0, "pad_token_id": None}
    config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), **special, **shape | overrides)
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def make_reciter(tokenizer, *chains):
    """A network whose next token depends on the last one alone. Each chain lists tokens that follow each other."""
    network = make_network(tokenizer, tie_word_embeddings=False)
    for name, weight in network.named_parameters():
        weight.fill_(1.0 if "norm" in name else 0.0)
    follows = {}
    for chain in chains:
        rows = tokenizer(list(chain), add_special_tokens=False).input_ids
        follows.update(pairwise(token for [token] in rows))
    for axis, (token, after) in enumerate(follows.items()):
        network.model.embed_tokens.weight[token, axis] = 1.0
        network.lm_head.weight[after, axis] = 3.0
    return network
