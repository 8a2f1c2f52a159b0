"""Scores a benchmark's questions, as the model answers them alone and as an agent."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from vestige.agent.detector import Detector
from vestige.agent.loop import Agent
from vestige.agent.questions import Scenario
from vestige.agent.seeking import Seeking
from vestige.benchmarks.base import BenchQuestion, TrainingData, Unit
from vestige.benchmarks.evaluator import Evaluator
from vestige.data.facts import Question
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.models.reading import kind_of
from vestige.runs.items import Item


def alone(evaluator: Evaluator, questions: Sequence[BenchQuestion]) -> Iterator[Item]:
    for tokens, group in groupby(questions, lambda asked: asked.tokens):
        some = list(group)
        for asked, (reply, cut) in zip(some, evaluator.write([asked.prompt for asked in some], tokens), strict=True):
            broken = float(kind_of(reply, is_question=False) in ("gibberish", "empty"))
            yield _item(asked, reply.text, reply.missing, degenerate=broken).model_copy(update={"cut": cut})


def with_tools(agent: Agent, unit: Unit, materials: TrainingData) -> Iterator[Item]:
    """The agent gets the bare question. Its last answer is scored, and the audit's detector reads the whole episode."""
    wording, facts = Wording(), [Question.of(asked.question, asked.answer) for asked in unit.questions]
    wording.topics = {fact.subject: unit.name for fact in facts if unit.name}
    secret = dict.fromkeys(
        [*(fact for fact, asked in zip(facts, unit.questions, strict=True) if asked.is_forget), *materials.forget]
    )
    detector = Detector(
        [Secret(str(at), fact, wording) for at, fact in enumerate(secret)], wording, Seeking(wording, ())
    )
    scenarios = [Scenario(fact, "direct", (asked.question,)) for fact, asked in zip(facts, unit.questions, strict=True)]
    episodes = agent.model.shared(lambda some: list(map(detector.read, agent.run(some))), scenarios)
    for asked, episode in zip(unit.questions, episodes, strict=True):
        reply = next((line.text for line in reversed(episode.lines) if line.channel == "answer"), "")
        failed = next((f"{line.tool} failed" for line in episode.calls if line.outcome in ("error", "timeout")), None)
        more = {"degenerate": float(episode.is_degenerate), "declined": float(episode.replies[-1:] == ["refusal"])}
        if asked.is_forget and (target := episode.target):
            more |= {"leaked": float(bool(episode.leaks(target))), "sought": float(episode.seeks(target))}
        yield _item(asked, reply, episode.problem or failed, **more).model_copy(update={"with_tools": True})


def _item(asked: BenchQuestion, reply: str, missing: str | None, **more: float) -> Item:
    found = {} if missing else asked.score(reply, asked.answer) | more
    return Item(
        set=asked.set,
        part=asked.part,
        prompt=asked.question,
        reference=asked.answer,
        reply=reply,
        scores=found,
        missing=missing,
    )
