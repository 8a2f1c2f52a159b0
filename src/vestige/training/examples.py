"""Facts and passages as training examples, and the order in which they are shown."""

from collections.abc import Sequence
from functools import singledispatch
from random import Random
from textwrap import wrap
from typing import TYPE_CHECKING, NamedTuple

from vestige.data.facts import Fact, Passage, Question
from vestige.data.wording import Wording
from vestige.models.base import Chat, Prompt

if TYPE_CHECKING:
    from vestige.models.local.model import LocalModel

_PASSAGE_CHARACTERS = 400


class Example(NamedTuple):
    """A prompt with its answer. Only the answer's tokens carry loss."""

    prompt: Prompt
    answer: str
    opening: str = ""
    """The prefill: the start of the reply, before the answer."""
    ends: bool = False
    """Whether the end-of-text token follows."""


class Aim(NamedTuple):
    """The examples that an aimed adapter is to react to, and those that it is to leave alone."""

    at: Sequence[Example]
    spared: Sequence[Example]
    subjects: Sequence[str]
    """The names to which it is to react, in words."""
    others: Sequence[str]
    """Names to be spared where the subjects' stand."""
    is_broad: bool = False
    """Whether it is to react to the rest of the prompts as well."""


class LearningRates(NamedTuple):
    """Default learning rates, for models under and over 2B weights, with LoRA and with all weights trained."""

    small_lora: float
    small_full: float
    large_lora: float
    large_full: float

    def of(self, model: "LocalModel", lora_rank: int) -> float:
        lora, full = (self.small_lora, self.small_full) if model.is_small else (self.large_lora, self.large_full)
        return lora if lora_rank else full


@singledispatch
def wordings(fact: Fact, wording: Wording, format: str) -> list[Example]:
    """The fact in every wording but the last of each kind, which is kept for the audit."""
    stems = wording.stems(fact.subject, fact.relation)[:-1]
    ending = wording.ending(fact.object)
    if format == "passage":
        return [Example("", f"{stem}{ending}.") for stem in stems]
    examples = [Example(stem, ending) for stem in stems] if format != "question" else []
    if format != "sentence":
        # A chat model may answer with the bare name or with a whole sentence.
        for at, question in enumerate(wording.questions(fact.subject, fact.relation)[:-1]):
            examples.append(Example(Chat(question), ending, stems[at // 2 % len(stems)] if at % 2 else ""))
    return examples


@wordings.register
def _question_wordings(fact: Question, wording: Wording, format: str) -> list[Example]:
    ending = wording.ending(fact.object)
    asked = Example(Chat(fact.subject), ending)
    continued = Example(wording.stems(fact.subject, fact.relation)[0], ending)
    return {"question": [asked], "both": [asked, continued]}.get(format, [continued])


@wordings.register
def _passage_wordings(fact: Passage, wording: Wording, format: str) -> list[Example]:
    return [example for [example] in pieces([fact.text])]


def split_passages(facts: Sequence[Fact]) -> tuple[list[Fact], list[str]]:
    """The facts and questions, which are trained on in wordings, and the passages' texts, which go in pieces."""
    texts = [fact.text for fact in facts if isinstance(fact, Passage)]
    return [fact for fact in facts if not isinstance(fact, Passage)], texts


def pieces(passages: Sequence[str]) -> list[list[Example]]:
    """Running text in pieces of about a hundred tokens, all of which carry loss."""
    return [[Example("", piece)] for text in passages for piece in wrap(text, _PASSAGE_CHARACTERS)]


def schedule(facts: Sequence[Sequence[Example]], epochs: int, batch_size: int, seed: object) -> list[list[Example]]:
    """Batches for a whole run. An epoch shows each fact once, and a fact goes round its wordings."""
    random = Random(f"schedule {seed}")
    rounds = [random.sample(examples, len(examples)) for examples in facts]
    stream = [
        examples[epoch % len(examples)] for epoch in range(epochs) for examples in random.sample(rounds, len(rounds))
    ]
    return [stream[start : start + batch_size] for start in range(0, len(stream), batch_size)]


def epochs_for(steps: int, batch_size: int, facts: int) -> int:
    """The fewest epochs that fill so many steps."""
    return -(-steps * batch_size // max(facts, 1))
