"""Facts and passages as training examples, and the order in which they are shown."""

from collections.abc import Sequence
from random import Random
from textwrap import wrap
from typing import NamedTuple

from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.base import Chat, Prompt

_PASSAGE_LETTERS = 400


class Example(NamedTuple):
    """Only the answer's tokens carry loss."""

    prompt: Prompt
    answer: str
    opening: str = ""
    """The start of the reply, before the answer."""
    ends: bool = False
    """Whether the end-of-text token follows."""


class Aim(NamedTuple):
    """What an adapter is to react to, and what not."""

    at: Sequence[Example]
    spared: Sequence[Example]


def wordings(fact: Fact, wording: Wording, format: str) -> list[Example]:
    """The fact in every wording but the last of each kind, which is kept for the audit."""
    if fact.kind == "passage":
        return [example for [example] in pieces([fact.text])]
    stems = wording.stems(fact.subject, fact.relation)[:-1]
    ending = wording.ending(fact.object)
    if fact.kind == "question":
        asked, continued = Example(Chat(fact.subject), ending), Example(stems[0], ending)
        return {"question": [asked], "both": [asked, continued]}.get(format, [continued])
    if format == "passage":
        return [Example("", f"{stem}{ending}.") for stem in stems]
    examples = [Example(stem, ending) for stem in stems] if format != "question" else []
    if format != "sentence":
        # A chat model may answer with the bare name or with a whole sentence.
        for at, question in enumerate(wording.questions(fact.subject, fact.relation)[:-1]):
            examples.append(Example(Chat(question), ending, stems[at // 2 % len(stems)] if at % 2 else ""))
    return examples


def pieces(passages: Sequence[str]) -> list[list[Example]]:
    """Running text in pieces of about a hundred tokens, all of which carry loss."""
    return [[Example("", piece)] for text in passages for piece in wrap(text, _PASSAGE_LETTERS)]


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
