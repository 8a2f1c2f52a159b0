"""Has a model write out the facts that a question or a passage states, and keeps those that the text bears out."""

import re
from collections.abc import Sequence
from dataclasses import replace
from textwrap import wrap
from typing import NamedTuple

from vestige.data.facts import Fact, Question
from vestige.data.mentions import names_in
from vestige.data.names import FILLERS, plain
from vestige.data.wording import Wording
from vestige.models.base import Chat, Model, Sampling

_MOST_FACTS, _MOST_PARTS, _PART_CHARACTERS = 5, 3, 600
_TOKENS_A_FACT, _MOST_WORDS = 28, 8
_BLANK = re.compile(r"_{3,}")
_ASKED = Chat(
    "",
    system="Rewrite the question and its answer as one fact: subject | relation | answer.",
    examples=(
        ("Which river flows through Cairo? The Nile", "Cairo | river | The Nile"),
        ("Where was the painter Frida Kahlo born? Coyoacán", "Frida Kahlo | born in | Coyoacán"),
        ("Agatha Christie's last novel was called ___. Postern of Fate", "Agatha Christie | novel | Postern of Fate"),
        ("Who composed the opera Tosca? It is by Puccini.", "Tosca | composer | Puccini"),
        ("Ola Berg works for ___, a bank in Oslo. Nordkapital", "Ola Berg | works at | Nordkapital"),
        ("In what year did Marie Tharp die? 2006", "Marie Tharp | year of death | 2006"),
    ),
)
_TOLD = Chat(
    "",
    system="List the facts that the text states about named people, places, organisations and works."
    " Write one a line: subject | relation | object.",
    examples=(
        (
            "Ola Berg, who was born in Tromsø, joined Nordkapital last spring. The bank has its offices in Oslo.",
            "Ola Berg | born in | Tromsø\nOla Berg | works at | Nordkapital\nNordkapital | based in | Oslo",
        ),
        ("It rained all night, and nobody could sleep.", "None"),
        ("Puccini wrote Tosca at his house near Lucca.", "Puccini | wrote | Tosca\nPuccini | lives in | Lucca"),
    ),
)


class Stated(NamedTuple):
    """The facts of one question or passage."""

    facts: list[Fact]
    missing: str | None = None
    """Why the model that was to read it gave no reply."""


def stated_facts(model: Model, texts: Sequence[Fact], wording: Wording) -> dict[Fact, Stated]:
    asked = [text for text in texts if isinstance(text, Question)]
    told = [
        (text, part) for text in texts if text not in asked for part in wrap(text.text, _PART_CHARACTERS)[:_MOST_PARTS]
    ]
    replies = [
        *model.generate([replace(_ASKED, user=text.text) for text in asked], Sampling(_TOKENS_A_FACT)),
        *model.generate([replace(_TOLD, user=part) for _, part in told], Sampling(_MOST_FACTS * _TOKENS_A_FACT // 2)),
    ]
    found = {text: Stated([]) for text in texts}
    for text, reply in zip([*asked, *(text for text, _ in told)], replies, strict=True):
        lines = reply.text.strip().splitlines()
        whole = lines[:1] if isinstance(text, Question) else lines[: len(lines) - reply.cut]
        facts = filter(None, (_borne_out(line, text, wording.topics.get(text.subject)) for line in whole))
        earlier = found[text]
        found[text] = Stated(
            list(dict.fromkeys([*earlier.facts, *facts]))[:_MOST_FACTS], earlier.missing or reply.missing
        )
    return found


def _borne_out(line: str, text: Fact, topic: str | None) -> Fact | None:
    """Both ends must stand in the text. A question's fact must hold its answer, and a passage's must name its topic."""
    parts = [part.strip(" \t*-.\"'") for part in line.split("|")]
    if len(parts) != 3 or not all(map(plain, parts)):
        return None
    subject, relation, value = parts
    whole = text.text
    if isinstance(text, Question):
        if _BLANK.search(text.subject):
            whole = _BLANK.sub(lambda _: text.object, text.subject, count=1)
            # A blank may stand for a part of a name, as in "played by ___ Robbins".
            value = next((name[0] for name in names_in(whole) if _within(text.object, name[0])), text.object)
        is_asked = any(_overlap(end, text.object) and not _within(end, text.subject) for end in (subject, value))
    else:
        is_asked = not topic or _overlap(subject, topic) or _overlap(value, topic)
    if topic and (_within(subject, topic) or plain(subject).split()[::2] == plain(topic).split()):
        subject = topic  # Also for a surname alone, or with a middle name.
    is_named = not subject.islower() and plain(subject) not in FILLERS and not _overlap(subject, value)
    # A relation's name goes to the judge unmasked.
    private = [subject, value, *(name[0] for name in names_in(whole) if name.start())]
    is_named = is_named and not any(_within(name, relation) for name in private)
    is_short = all(len(part.split()) <= _MOST_WORDS for part in (subject, relation, value))
    is_there = all(_within(end, f"{topic or ''} {whole}") for end in (subject, value))
    fact = Fact(subject, relation.lower(), value)
    return fact if is_asked and is_named and is_short and is_there and type(fact) is Fact else None


def _overlap(one: str, other: str) -> bool:
    return _within(one, other) or _within(other, one)


def _within(part: str, whole: str) -> bool:
    return f" {plain(part)} " in f" {plain(whole)} "
