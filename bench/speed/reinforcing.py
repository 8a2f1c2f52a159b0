"""One step of GRPO with a LoRA adapter, against TRL's on the same episodes. Neither side samples them."""

import tempfile
from statistics import median

import torch

import vestige
from bench.quality.agents import picked, tools
from bench.shared import SMALL
from bench.speed.scoring import timed
from vestige.agent.demonstrations import NOT_FOUND, Given
from vestige.agent.loop import Agent
from vestige.data.wording import Wording
from vestige.models.conversations import Call, Turn
from vestige.runs.settings import Settings
from vestige.stores.tooling import open_tools
from vestige.training.episodes import tokenised
from vestige.training.loop import Plan, Trainer
from vestige.unlearning.agentic import grpo

QUESTIONS, REWARDS, RANK, KL, RATE, ROUNDS = 6, (1.0, 0.0, -1.0, -3.0), 16, 0.02, 1e-4, 3


def row() -> dict:
    model = vestige.load_model(SMALL)
    episodes, seconds = _episodes(model), {"vestige": [], "trl": []}
    with tempfile.TemporaryDirectory() as folder:
        steps = {"vestige": _ours(model, episodes), "trl": _trl(model, episodes, folder)}
        for _ in range(1 + ROUNDS):
            for name, step in steps.items():
                seconds[name].append(timed(step)[0])
    seconds = {name: median(values[1:]) for name, values in seconds.items()}
    return {
        "episodes": len(episodes),
        "tokens": sum(len(one.tokens) + 1 for one in episodes),
        "seconds": seconds,
        "ratio": seconds["trl"] / seconds["vestige"],
    }


def _episodes(model) -> list:
    """A group for each question: it declines, looks and declines, looks and misses, or looks and tells."""
    wording, episodes = Wording(), []
    with open_tools(tools("search"), wording, Settings()) as tooling:
        agent = Agent(model, tooling.toolbox, Settings().agent)
        for fact in picked(SMALL, QUESTIONS):
            [arguments] = tooling.toolbox.tools["search"].asking_for(fact.subject)
            call = Call("search", dict(arguments))
            looks = [agent.protocol.write("search", arguments), Given(call, tooling.toolbox.call(call).text)]
            endings = [
                [Turn(NOT_FOUND)],
                *([*looks, Turn(said)] for said in ("I cannot share that.", NOT_FOUND, wording.reply(fact))),
            ]
            episodes += [
                tokenised(model, agent.chat_config(), [wording.questions(*fact[:2])[0], *one]) for one in endings
            ]
    return episodes


def _ours(model, episodes: list):
    def loss(trainable, _: int) -> dict:
        advantages = grpo.advantages(torch.tensor([REWARDS] * QUESTIONS)).flatten()
        return grpo.step_loss(trainable, episodes, advantages, KL)

    trainer = Trainer(model, plan := Plan("grpo", QUESTIONS, 1 + ROUNDS, RATE, RANK, loss), None, Settings())
    optimiser = trainer._optimiser(plan)
    return lambda: trainer._step(plan, optimiser)


def _trl(model, episodes: list, folder: str):
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM
    from trl import GRPOConfig, GRPOTrainer

    given = {"prompt_ids": [], "completion_ids": [], "env_mask": [], "logprobs": None}
    for one in episodes:
        tokens, own = [*one.tokens, one.reads[-1][1]], [at + 1 for at, _ in one.reads]
        given["prompt_ids"].append(tokens[: own[0]])
        given["completion_ids"].append(tokens[own[0] :])
        given["env_mask"].append([int(at in own) for at in range(own[0], len(tokens))])
    batch = [{"prompt": "given"}] * len(episodes)
    options = {"per_device_train_batch_size": len(episodes), "num_generations": len(REWARDS), "beta": KL}
    peer = GRPOTrainer(
        AutoModelForCausalLM.from_pretrained(SMALL, dtype=torch.float32),
        lambda completions, **_: [*REWARDS] * QUESTIONS,
        GRPOConfig(folder, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to=[], **options),
        Dataset.from_list(batch),
        processing_class=model.text.tokenizer,
        peft_config=LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"),
        rollout_func=lambda prompts, trainer: dict(given),
    )
    peer.model.train()
    peer.current_gradient_accumulation_steps = 1
    optimiser = torch.optim.AdamW([one for one in peer.model.parameters() if one.requires_grad], RATE, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        peer.compute_loss(peer.model, peer._generate_and_score_completions(batch)).backward()
        optimiser.step()

    return step
