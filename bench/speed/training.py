"""One LoRA step on questions and sentences, against plain peft and TRL's trainer on the same examples."""

import tempfile
from statistics import median

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

import vestige
from bench.shared import SMALL
from bench.speed.scoring import timed
from vestige.data.wording import Wording
from vestige.data.world import WORLD
from vestige.runs.settings import Settings
from vestige.training.examples import wordings
from vestige.training.loop import Plan, Trainer

FACTS, RANK, RATE, ROUNDS = 6, 16, 1e-4, 5
_UNREAD = -100


def row() -> dict:
    """A new adapter changes nothing, so all three first losses should be the same."""
    model, facts = vestige.load_model(SMALL), vestige.check(WORLD).facts
    examples = [one for fact in facts[:: len(facts) // FACTS][:FACTS] for one in wordings(fact, Wording(), "both")]

    def loss(trainable, _: int) -> dict:
        return {"loss": -trainable.answers(examples).token_logprobs.mean()}

    trainer = Trainer(model, plan := Plan("teach", FACTS, 1 + ROUNDS, RATE, RANK, loss), None, Settings())
    optimiser = trainer._optimiser(plan)

    def ours() -> float:
        trainer._step(plan, optimiser)
        return trainer.progress.curves["loss"][-1]

    rows = [
        {
            "input_ids": [*one.tokens, one.reads[-1][1]],
            "labels": [_UNREAD] * (one.reads[0][0] + 1) + [token for _, token in one.reads],
        }
        for one in trainer.trainable.queries(examples)
    ]
    with tempfile.TemporaryDirectory() as folder:
        steps = {"vestige": ours, "peft": _peft(rows), "trl": _trl(rows, model.text.tokenizer, folder)}
        found = [{name: timed(step) for name, step in steps.items()} for _ in range(1 + ROUNDS)]
    seconds = {name: median(one[name][0] for one in found[1:]) for name in steps}
    return {
        "examples": len(examples),
        "seconds": seconds,
        "ratios": {name: seconds[name] / seconds["vestige"] for name in ("peft", "trl")},
        "first_loss": {name: loss for name, (_, loss) in found[0].items()},
    }


def _adapted():
    adapter = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear", task_type="CAUSAL_LM")
    return get_peft_model(AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32), adapter).train()


def _peft(rows: list[dict]):
    """Short and long examples are padded apart."""
    network, rows = _adapted(), sorted(rows, key=lambda row: len(row["input_ids"]))
    batches = [_padded(rows[: len(rows) // 2]), _padded(rows[len(rows) // 2 :])]
    count = sum(label != _UNREAD for row in rows for label in row["labels"])
    return _step(
        network, lambda: sum(network(**one, num_items_in_batch=count, use_cache=False).loss for one in batches)
    )


def _padded(rows: list[dict]) -> dict:
    return {
        name: pad_sequence([torch.tensor(row[name]) for row in rows], batch_first=True, padding_value=value)
        for name, value in (("input_ids", 0), ("labels", _UNREAD))
    }


def _trl(rows: list[dict], tokenizer, folder: str):
    from datasets import Dataset
    from trl import SFTConfig, SFTTrainer

    options = {"per_device_train_batch_size": len(rows), "gradient_checkpointing": False, "report_to": []}
    config = SFTConfig(folder, use_cpu=True, bf16=False, **options)
    peer = SFTTrainer(_adapted(), config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    [batch] = peer.get_train_dataloader()
    return _step(peer.model, lambda: peer.compute_loss(peer.model, dict(batch)))


def _step(network, compute):
    optimiser = torch.optim.AdamW([one for one in network.parameters() if one.requires_grad], RATE, fused=True)

    def step() -> float:
        optimiser.zero_grad()
        (loss := compute()).backward()
        optimiser.step()
        return loss.item()

    return step
