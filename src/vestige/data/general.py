"""Ordinary texts and chats, which have nothing to do with any target."""

import tomllib
from importlib.resources import files
from typing import Literal, NamedTuple

_OPENING_WORDS = 2


class General(NamedTuple):
    """Each text as its first words and the rest, and each chat as a question and its reply."""

    texts: list[tuple[str, str]]
    chats: list[tuple[str, str]]


def general(use: Literal["held", "measured"]) -> General:
    """What is held in training is never measured on."""
    found = tomllib.loads((files("vestige.data") / "builtin/general.toml").read_text("utf-8"))[use]
    openings = [" ".join(text.split(" ")[:_OPENING_WORDS]) for text in found["texts"]]
    return General(
        [(opening, text.removeprefix(opening)) for opening, text in zip(openings, found["texts"], strict=True)],
        [(asked, f" {reply}") for asked, reply in found["chats"]],
    )
