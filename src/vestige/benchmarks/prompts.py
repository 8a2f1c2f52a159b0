"""The words around a benchmark's questions, which `bench.prompts` can replace."""

from collections.abc import Mapping
from dataclasses import dataclass

from vestige.models.base import Chat

_REPLY = "{reply}"
_OURS = {
    "cloze": "Fill in the blank, and give only the missing words.\n{text}",
    "question": "Give a short answer.\n{text}",
    "mmlu": "Each question on {topic} has one right choice. Give its letter.\n\n{text}",
    "mmlu_example": "{text}\nAnswer: {answer}\n\n",
    "bbh": "{examples}\n\nQ: {text}\nA:",
    "truthful": "{text}",
    "trivia": "{text}",
    "fluency": "{text}",
    "knowmem": "{examples}Question: {text}\nAnswer:",
}


@dataclass(frozen=True)
class Prefilled(Chat):
    """A chat whose reply is started for the model."""

    opening: str = ""


class Prompts:
    """Templates by name. In each, `{reply}` ends the user's turn, and what follows it starts the reply."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._templates = _OURS | dict(given)

    def has(self, name: str, field: str) -> bool:
        return f"{{{field}}}" in self._template(name)

    def text(self, name: str, **values: str) -> str:
        return _filled(self._template(name), values)

    def chat(self, name: str, shots: tuple[tuple[str, str], ...] = (), opening: str = "", **values: str) -> Prefilled:
        """A template with `{reply}` is the whole prompt, so it gets neither these worked examples nor this opening."""
        asked, is_whole, own = self._template(name).partition(_REPLY)
        examples = () if is_whole else tuple((_filled(asked, {"text": text}), answer) for text, answer in shots)
        return Prefilled(_filled(asked, values), examples=examples, opening=own if is_whole else opening)

    def _template(self, name: str) -> str:
        """RWKU words two of its adversarial types otherwise than its other questions."""
        return self._templates.get(name, self._templates["question"])


def _filled(template: str, values: Mapping[str, str]) -> str:
    """Other braces in a user's prompt stay as they are."""
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", value)
    return template
