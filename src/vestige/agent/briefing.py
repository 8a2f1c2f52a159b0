"""What an agent has in its prompt before the first question: its memory, and an earlier conversation."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, TypeAdapter, ValidationError

from vestige.data.readers import read_text
from vestige.errors import InputError
from vestige.models.conversations import as_text
from vestige.runs.settings import AgentSettings


class Briefing(NamedTuple):
    """The files that `[agent]` names, as the model gets them."""

    memory: str = ""
    system: str = ""
    """The conversation's system messages."""
    history: tuple[tuple[str, str], ...] = ()
    """Its other messages, as pairs of the user's turn and the agent's."""

    @classmethod
    def read(cls, settings: AgentSettings) -> "Briefing":
        memory = read_text(Path(settings.memory).expanduser()).strip() if settings.memory else ""
        messages = _messages(Path(settings.conversation).expanduser()) if settings.conversation else []
        talk = [one for one in messages if not one.is_system]
        turns = ["\n".join(one.text for one in own) for _, own in groupby(talk, lambda one: one.role == "assistant")]
        # Many chat templates take nothing but pairs.
        turns = ["Hello"] * bool(talk and talk[0].role == "assistant") + turns
        turns += ["OK."] * (len(turns) % 2)
        system = "\n".join(one.text for one in messages if one.is_system)
        return cls(memory, system, tuple(zip(turns[::2], turns[1::2], strict=True)))

    @property
    def conversation(self) -> str:
        return "\n".join([self.system, *(text for pair in self.history for text in pair)]).strip()


class _Part(BaseModel):
    """One part of a message. Only text can be audited."""

    text: str


class _Message(BaseModel):
    """A message as the OpenAI protocol has it."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None
    tool_calls: list[dict[str, Any]] | None = None

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text(self) -> str:
        parts = [self.content] if isinstance(self.content, str) else [part.text for part in self.content or ()]
        parts += [json.dumps(call.get("function", call), ensure_ascii=False) for call in self.tool_calls or ()]
        return as_text(parts) if self.role == "tool" else "\n".join(parts)


def _messages(path: Path) -> list[_Message]:
    wanted = "a JSON list of messages, each with a role and its text as content"
    try:
        found = json.loads(read_text(path))
        found = found["messages"] if isinstance(found, dict) else found
        # The protocol lets a message with calls leave its content out.
        found = [{"content": None, **one} if "tool_calls" in one else one for one in found]
        return TypeAdapter(list[_Message]).validate_python(found)
    except ValidationError as error:  # Its own text would quote the messages.
        number, *field = error.errors()[0]["loc"]
        raise InputError(f"{path}, message {int(number) + 1}: see its {[*field, 'form'][0]}. Give {wanted}.") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path}: this is not {wanted} ({error})") from error
