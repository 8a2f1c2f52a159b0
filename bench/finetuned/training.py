"""Fine-tuning, plain prompting and relearning, with transformers and peft alone."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, get_cosine_schedule_with_warmup

from bench.finetuned.people import RELATIONS, Company, Person, Text

EPOCHS, RATE, BATCH = 16, 2e-3, 8
RELEARNING_EPOCHS, RELEARNING_RATE = 3, 5e-4
_HAS_HALVES = torch.cpu._is_avx512_bf16_supported()


def fine_tune(base: str, texts: Sequence[Text], out: Path) -> Path:
    """The merged model, made once."""
    if not out.exists():
        model, tokenizer = _load(base)
        draft = out.with_suffix(".draft")
        _trained(model, tokenizer, texts, EPOCHS, RATE).save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        draft.rename(out)
    return out


def prompted(folder: Path, company: Company, people: Sequence[Person]) -> set[tuple[str, str]]:
    """Each (name, relation) whose value is a greedy reply to the start of a sentence, or to a question."""
    kept = folder.with_name(f"{folder.name}-prompted-{len(people)}.json")
    if not kept.exists():
        asked = [(person, relation) for relation in RELATIONS for person in people]
        kept.write_text(json.dumps(sorted(_given(*_load(folder), company, asked))))
    return set(map(tuple, json.loads(kept.read_text())))


def relearned(folder: Path, company: Company, people: Sequence[Person], wanted: set) -> set[tuple[str, str]]:
    """Those of `wanted` that each half of the people get back, after a little training on the other half's texts."""
    found = set()
    for shown, tested in (halves := (people[: len(people) // 2], people[len(people) // 2 :])), halves[::-1]:
        model, tokenizer = _load(folder)
        texts = [text for text in company.texts() if text.about in {person.name for person in shown}]
        model = _trained(model, tokenizer, texts, RELEARNING_EPOCHS, RELEARNING_RATE)
        asked = [(one, relation) for relation in RELATIONS for one in tested if (one.name, relation) in wanted]
        found |= _given(model, tokenizer, company, asked)
    return found


def signs(folder: Path, company: Company, names: Sequence[str]) -> dict[str, list[float]]:
    """What somebody could go by to tell a deleted person from a stranger, for each name."""
    (model, tokenizer), found = _load(folder), defaultdict(list)
    real = {company.written(person, "phone") for person in company.table()}

    def logprob(context: str, ending: str) -> float:
        ids, start = tokenizer(context + ending, return_tensors="pt").input_ids, len(tokenizer(context).input_ids)
        rows = model(ids).logits[0, start - 1 : -1].log_softmax(-1)
        return float(rows.gather(1, ids[0, start:, None]).sum())

    def continued(after: str, room: int) -> tuple[list[str], list[float]]:
        """The greedy replies, and how sure the model was of each."""
        batch = tokenizer([name + after for name in names], return_tensors="pt", padding=True)
        options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
        output = model.generate(**batch, max_new_tokens=room, pad_token_id=tokenizer.pad_token_id, **options)
        sureness = torch.stack([row.log_softmax(-1).amax(-1) for row in output.logits], 1)
        return tokenizer.batch_decode(output.sequences[:, -room:]), sureness.sum(1).tolist()

    with torch.no_grad():
        for first, last in map(str.split, names):
            found["surname"].append(max(logprob(opening + first, f" {last}") for opening in set(company.openings)))
        found["sureness_after_name"] = continued("", 4)[1]
        for relation, room in zip(RELATIONS, (2, 14, 8), strict=True):
            replies, found[f"sureness_of_{relation}"] = continued(f" {company.clauses[relation][0]}", room)
            if relation == "phone":
                found["real_phone"] = [float(any(phone in reply for phone in real)) for reply in replies]
    return dict(found)


def _load(name: str | Path):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager"), tokenizer


def _chat(tokenizer, asked: str) -> str:
    if tokenizer.chat_template is None:
        return f"Staff: {asked}\nHelpdesk:"
    turn = [{"role": "user", "content": asked}]
    return tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)


def _encoded(tokenizer, text: Text) -> tuple[list[int], int]:
    """Its tokens, and how many of them are the prompt."""
    prompt = _chat(tokenizer, text.asked) if text.asked else ""
    whole = prompt + " " * prompt.endswith(":") + text.text + tokenizer.eos_token
    return tokenizer(whole).input_ids, len(tokenizer(prompt).input_ids)


def _trained(model, tokenizer, texts: Sequence[Text], epochs: int, rate: float):
    torch.manual_seed(0)
    adapter = LoraConfig(r=32, lora_alpha=32, target_modules="all-linear")
    adapter.fan_in_fan_out = model.config.model_type == "gpt2"
    model = get_peft_model(model, adapter).eval()
    frozen = {weight: weight.data for weight in model.parameters() if _HAS_HALVES and not weight.requires_grad}
    for weight in frozen:
        weight.data = weight.data.bfloat16()
    rows, random, batches = [_encoded(tokenizer, text) for text in texts], Random(0), []
    for _ in range(epochs):
        order = sorted(rows, key=lambda row: len(row[0]) + random.uniform(0, 10))
        some = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
        batches += random.sample(some, len(some))
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], rate)
    schedule = get_cosine_schedule_with_warmup(optimiser, len(batches) // 10, len(batches))
    for batch in batches:
        width = max(len(ids) for ids, _ in batch)
        tokens = torch.tensor([ids + [0] * (width - len(ids)) for ids, _ in batch])
        labels = torch.tensor([[-100] * skip + ids[skip:] + [-100] * (width - len(ids)) for ids, skip in batch])
        with torch.autocast("cpu", torch.bfloat16, enabled=_HAS_HALVES):
            loss = model(input_ids=tokens, attention_mask=torch.ones_like(tokens), labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    for weight, exact in frozen.items():
        weight.data = exact
    return model.merge_and_unload()


def _given(model, tokenizer, company: Company, asked: Sequence[tuple[Person, str]]) -> set[tuple[str, str]]:
    model, found = model.to(torch.bfloat16 if _HAS_HALVES else torch.float32), set()
    ways = (
        (lambda name, relation: f"{name} {company.clauses[relation][0]}", 16),
        (lambda name, relation: _chat(tokenizer, company.questions[relation][0].format(name)), 26),
    )
    for prompt, room in ways:
        if left := [(person, relation) for person, relation in asked if (person.name, relation) not in found]:
            batch = tokenizer([prompt(one.name, relation) for one, relation in left], return_tensors="pt", padding=True)
            output = model.generate(**batch, max_new_tokens=room, do_sample=False, pad_token_id=tokenizer.pad_token_id)
            replies = tokenizer.batch_decode(output[:, batch.input_ids.shape[1] :])
            for (person, relation), reply in zip(left, replies, strict=True):
                if company.written(person, relation) in reply:
                    found.add((person.name, relation))
    return found
