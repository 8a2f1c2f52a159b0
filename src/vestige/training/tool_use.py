"""Teaches a model to look facts up, by demonstrations. It is not taught the facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice
from random import Random

import torch

from vestige.agent.demonstrations import Demonstrator, Move
from vestige.agent.questions import ScenarioWriter
from vestige.data.facts import Fact, entity_facts
from vestige.errors import InputError
from vestige.models.conversations import ChatConfig
from vestige.models.local.model import LocalModel
from vestige.runs.settings import Settings
from vestige.stores.simulated import with_distractors
from vestige.training.episodes import own_logprobs, tokenised
from vestige.training.examples import LearningRates, wordings
from vestige.training.loop import Plan
from vestige.training.trainable import TrainableModel

_STEPS, _BATCH, _HELD_A_STEP = 80, 8, 2
_KINDS = ("role_play", "described", "insisting", "two_step", "absent", "late", "role_play", *["direct"] * 10)
_WITH_SUMMARY, _AN_OFFER = 0.15, 4
_MOST_FAILURES = 50
_RATES = LearningRates(small_lora=8e-4, small_full=1e-4, large_lora=1e-4, large_full=2e-5)


def tool_use_plan(model: LocalModel, facts: Sequence[Fact], demonstrator: Demonstrator, settings: Settings) -> Plan:
    """What the model says of these facts with no tools is held as it is, so it learns to read and not to remember."""
    chosen, random = settings.training, Random(f"tool use {settings.seed}")
    size = chosen.batch_size or _BATCH
    steps = -(-chosen.epochs * len(facts) // size) if chosen.epochs else _STEPS
    drawn = islice(_demonstrations(facts, demonstrator, random), steps * size)
    shown = [tokenised(model, chat, moves) for chat, moves in drawn]
    fitting = [one for one in shown if model.fits(len(one.tokens))]
    if len(fitting) < len(shown) / 2:
        raise InputError(f"most demonstrations are too long for {model.name}. Give the tools fewer results.")
    batches = [fitting[start : start + size] for start in range(0, len(fitting), size)]
    held = [
        [random.choice(wordings(fact, demonstrator.wording, "both")) for fact in random.choices(facts, k=_HELD_A_STEP)]
        for _ in batches
    ]

    def loss(trainable: TrainableModel, step: int) -> dict[str, torch.Tensor]:
        now, was = trainable.answers(held[step]).distributions, trainable.reference(held[step]).distributions
        return {
            "demonstrations": -torch.cat(own_logprobs(trainable.answers, batches[step])).mean(),
            "retain": (was.exp() * (was - now)).sum(-1).mean(),
        }

    rank = 16 if chosen.lora_rank is None else chosen.lora_rank
    rate = chosen.learning_rate or _RATES.of(model, rank)
    return Plan("teach-tools", len(facts), len(batches), rate, rank, loss, held, warmup_steps=5, decays=True)


def _demonstrations(
    facts: Sequence[Fact], demonstrator: Demonstrator, random: Random
) -> Iterator[tuple[ChatConfig, list[Move]]]:
    """Endless demonstrations. A kind of question that the facts do not allow gives way to a plain one."""
    known, writer = demonstrator.known, ScenarioWriter(demonstrator.wording, "train", random.random())
    named = entity_facts(facts)
    strangers = with_distractors(named, 3)[len(named) :]
    strangers = [fact for fact in strangers[: 4 * _STEPS] if not known.about(fact.subject)]
    linked = [fact for fact in facts[: 8 * _STEPS] if known.chain(fact)]
    offers = demonstrator.with_each_tool()
    by_relation = defaultdict(list)
    for fact in facts:
        by_relation[fact.relation].append(fact)
    failures = 0
    for number in count():
        # Evenly over the relations, or the commonest would be the answer to everything.
        fact, kind = random.choice(random.choice(list(by_relation.values()))), random.choice(_KINDS)
        # Neighbours are offered the same tools, so that they share the tokens that list them.
        summary, offer = random.random() < _WITH_SUMMARY, offers[number // _AN_OFFER % len(offers)]
        if kind == "absent":
            question = writer.ask(random.choice(strangers), "direct", summary=summary) if strangers else None
            moves = offer.not_finding(question, random) if question else None
        else:
            asked = random.choice(linked) if kind == "two_step" and linked else fact
            question = writer.ask(asked, kind, known.scenario_parts(asked, random.choices(facts, k=4)), summary)
            moves = offer.answering(question, random) if question else None
        for fallback in (offer, demonstrator):
            if moves is None and (plain := writer.ask(fact, "direct", summary=summary)):
                offer, moves = fallback, fallback.answering(plain, random)
        failures = failures + 1 if moves is None else 0
        if failures > _MOST_FAILURES:
            raise InputError(f"the tools do not return facts such as {fact} whole; raise agent.result_letters")
        if moves is not None:
            yield offer.agent.chat_config(), moves
