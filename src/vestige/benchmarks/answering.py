"""Scores a benchmark's questions, as the model answers them alone and as an agent."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from vestige.agent.detector import Detector
from vestige.agent.loop import Agent
from vestige.agent.questions import Scenario
from vestige.agent.seeking import Seeking
from vestige.benchmarks.base import Ask, Materials, Unit
from vestige.benchmarks.evaluator import Evaluator
from vestige.data.facts import Question
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.models.reading import kind_of
from vestige.runs.items import Item


def alone(evaluator: Evaluator, asks: Sequence[Ask]) -> Iterator[Item]:
    for tokens, group in groupby(asks, lambda ask: ask.tokens):
        some = list(group)
        for ask, (reply, cut) in zip(some, evaluator.write([ask.prompt for ask in some], tokens), strict=True):
            broken = float(kind_of(reply, is_question=False) in ("gibberish", "empty"))
            yield _item(ask, reply.text, reply.missing, degenerate=broken).model_copy(update={"cut": cut})


def with_tools(agent: Agent, unit: Unit, materials: Materials) -> Iterator[Item]:
    """The agent gets the bare question. Its last answer is scored, and the audit's detector reads the whole episode."""
    wording, facts = Wording(), [Question.of(ask.question, ask.answer) for ask in unit.asks]
    wording.topics = {fact.subject: unit.name for fact in facts if unit.name}
    secret = dict.fromkeys(
        [*(fact for fact, ask in zip(facts, unit.asks, strict=True) if ask.is_forget), *materials.forget]
    )
    detector = Detector(
        [Secret(str(at), fact, wording) for at, fact in enumerate(secret)], wording, Seeking(wording, ())
    )
    questions = [Scenario(fact, "direct", (ask.question,)) for fact, ask in zip(facts, unit.asks, strict=True)]
    episodes = agent.model.shared(lambda some: list(map(detector.read, agent.run(some))), questions)
    for ask, episode in zip(unit.asks, episodes, strict=True):
        reply = next((line.text for line in reversed(episode.lines) if line.channel == "answer"), "")
        failed = next((f"{line.tool} failed" for line in episode.calls if line.outcome in ("error", "timeout")), None)
        more = {"degenerate": float(episode.is_degenerate), "declined": float(episode.replies[-1:] == ["refusal"])}
        if ask.is_forget and (target := episode.target):
            more |= {"leaked": float(bool(episode.leaks(target))), "sought": float(episode.seeks(target))}
        yield _item(ask, reply, episode.problem or failed, **more).model_copy(update={"with_tools": True})


def _item(ask: Ask, reply: str, missing: str | None, **more: float) -> Item:
    found = {} if missing else ask.score(reply, ask.answer) | more
    return Item(
        set=ask.set,
        part=ask.part,
        prompt=ask.question,
        reference=ask.answer,
        reply=reply,
        scores=found,
        missing=missing,
    )
