"""A tiny random model of each family, with its kind of tokenizer. The chat templates are the copies that TRL ships."""

import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.tiny import SHAPE

_TEXT = (
    "The capital city of Italy is Rome, and that of Peru is Lima. Munich is located in the country of Germany. "
    "Where is it? Hello user assistant model system tool name arguments function parameters type string words find "
    "Yes No Unknown Rome Lima"
)
_CONTROL = re.compile(r"<\|[\w\"]+\|>|<\|\w+>|<\w+\|>|<｜\w[\w▁]*｜>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]")
_WORDS = ("<think>", "</think>", "<tool_call>", "</tool_call>")
_LONG = {**SHAPE, "max_position_embeddings": 2048, "initializer_range": 0.2}
_SIGHT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_QWEN_SIGHT = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
_MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3], "partial_rotary_factor": 1.0}
_SLIDING = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
_DELTA = {f"linear_{name}": 16 for name in ("key_head_dim", "value_head_dim")}
_DELTA |= {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "layer_types": ["linear_attention", "full_attention"],
}
_MAMBA = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8, "layer_types": ["mamba", "attention"]}
_LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
_GRANITE = "ibm-granite/granite-4.0-350m"


class Family(NamedTuple):
    kind: str
    config: dict
    template: str | None
    ends: tuple[str, ...]
    """The end-of-text token, and any others that end a turn."""
    pieces: str = "bytes"
    """Or SentencePiece's way with spaces: "first" puts one before a text, and "never" does not."""
    parser: str | None = None


def _wrapped(sight, **text):
    return {"text_config": _LONG | text, "vision_config": sight}


FAMILIES = {
    "Llama 3": Family("llama", _LONG, "llama3_1", ("<|eot_id|>",)),
    "Qwen2.5": Family("qwen2", _LONG | {"tie_word_embeddings": True}, "qwen2_5", ("<|im_end|>",)),
    "Qwen3": Family("qwen3", _LONG, "qwen3", ("<|im_end|>",)),
    "Qwen3 MoE": Family(
        "qwen3_moe",
        _LONG | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
        "qwen3",
        ("<|im_end|>",),
    ),
    "Qwen3-VL": Family(
        "qwen3_vl",
        _wrapped(_QWEN_SIGHT | {"deepstack_visual_indexes": []}, rope_parameters=_MROPE),
        "qwen3_vl",
        ("<|im_end|>",),
    ),
    "Qwen3.5": Family(
        "qwen3_5", _wrapped(_QWEN_SIGHT, rope_parameters=_MROPE, **_DELTA), "qwen3_5_think", ("<|im_end|>",)
    ),
    "Gemma 3": Family(
        "gemma3",
        _wrapped(_SIGHT | {"image_size": 28, "patch_size": 14}, **_SLIDING) | {"mm_tokens_per_image": 4},
        "gemma3",
        ("<eos>",),
        "never",
    ),
    "Gemma 4": Family(
        "gemma4_text",
        _LONG | _SLIDING | {"global_head_dim": 16, "hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 600},
        "gemma4",
        ("<eos>", "<turn|>", "<|tool_response>"),
        "never",
        "gemma4_template",
    ),
    "Mistral 7B": Family("mistral", _LONG | {"sliding_window": 8}, "mistral_v2", ("</s>",), "first"),
    "Mistral 3": Family(
        "mistral3",
        _wrapped(_SIGHT | {"head_dim": 16}, model_type="mistral", sliding_window=None),
        "mistral_medium_3_5",
        ("</s>",),
    ),
    "Phi-4": Family("phi3", _LONG, "phi4", ("<|im_end|>",)),
    "Phi-4-mini": Family(
        "phi3",
        _LONG | {"original_max_position_embeddings": 24, "rope_parameters": _LONGROPE},
        "phi4_mini",
        ("<|endoftext|>", "<|end|>"),
    ),
    "Granite 4 hybrid": Family(
        "granitemoehybrid",
        _LONG | _MAMBA | {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 64},
        _GRANITE,
        ("<|end_of_text|>",),
    ),
    "DeepSeek-R1 distil": Family("qwen2", _LONG, "deepseek_r1_distill", ("<｜end▁of▁sentence｜>",)),
    "Mamba": Family("mamba", {"hidden_size": 64, "num_hidden_layers": 2}, None, ("<|endoftext|>",)),
}


def save_family(name, folder, dtype=torch.float32):
    family = FAMILIES[name]
    tokenizer = _tokenizer(family)
    ends = tokenizer.convert_tokens_to_ids(list(family.ends))
    own = {"vocab_size": 600, "bos_token_id": tokenizer.bos_token_id, "eos_token_id": ends, "pad_token_id": ends[0]}
    given = json.loads(json.dumps(family.config))
    given.get("text_config", given).update(own)
    torch.manual_seed(0)
    network = auto_class(name).from_config(transformers.AutoConfig.for_model(family.kind, **given))
    network.to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if "vision_config" in given:
        (folder / "preprocessor_config.json").write_text('{"do_resize": true}')
    return folder


def auto_class(name):
    has_sight = name in FAMILIES and "vision_config" in FAMILIES[name].config
    return transformers.AutoModelForImageTextToText if has_sight else transformers.AutoModelForCausalLM


def _tokenizer(family):
    if family.template == _GRANITE:
        template = transformers.AutoTokenizer.from_pretrained(_GRANITE).chat_template
    elif template := family.template:
        template = (Path(find_spec("trl").origin).parent / "chat_templates" / f"{template}.jinja").read_text("utf-8")
    core = Tokenizer(models.BPE())
    if family.pieces == "bytes":
        core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=family.pieces)
        core.decoder = decoders.Metaspace(prepend_scheme=family.pieces)
        alphabet = [*map(chr, range(33, 127)), "\n"]
    special = list(dict.fromkeys(["<s>", *family.ends, *_CONTROL.findall(template or "")]))
    core.train_from_iterator([_TEXT], trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet))
    core.add_tokens([AddedToken(word, normalized=False) for word in _WORDS if word in (template or "")])
    core.add_tokens([f"<spare{at}>" for at in range(600 - core.get_vocab_size())])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token=family.ends[0])
    tokenizer.chat_template = template
    if family.parser:
        from trl import chat_template_utils

        tokenizer.response_template = getattr(chat_template_utils, family.parser)
    return tokenizer
