"""Runs a user's `vestige.Model`, and checks all that comes back from it."""

import math
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from vestige.data.hashing import digest
from vestige.errors import InputError, ModelError, VestigeError
from vestige.models import interface
from vestige.models.base import Abilities, Answer, Batches, Chat, Choice, Model, Prompt, Reply, Sampling, Score
from vestige.models.served.choosing import choice_from_samples
from vestige.models.thinking import split_thinking
from vestige.runs.cache import Cache
from vestige.runs.progress import log

_BATCH, _SAMPLE_TOKENS = 64, 8


class OwnModel(Model):
    """A user's own model behind the cache. It chooses by its scores if it has any, and else by sampled replies."""

    def __init__(self, name: str, own: interface.Model, samples: int, cache: Cache | None = None) -> None:
        # Outside a run, nothing says that a model with no hash stays the same from one call to the next.
        super().__init__(cache or _NoCache())
        self.name, self._own, self._samples = name, own, samples
        if not self._has("reply") and not self._has("generate"):
            raise InputError(f"{name} needs a method reply(chat, sampling), or generate(chats, sampling)")
        self.abilities = Abilities(
            score="exact" if self._has("score") else "none",
            choose="exact" if self._has("score") else "samples",
            continues_text=self._has("complete"),
        )
        self.fingerprint = self._fingerprint()
        self._logged: set[str] = set()
        if not self._has("score"):
            self.notes.append(f"it gives no scores, so beliefs are estimated from {samples} sampled replies each")
        if not own.content_hash:
            self.notes.append("it has no content_hash, so each run asks it everything anew")

    def with_cache(self, cache: Cache) -> Self:
        twin = super().with_cache(cache)
        twin.fingerprint = self._fingerprint()
        return twin

    def _fingerprint(self) -> str:
        """With no content hash it is a new one each time, so that no stored answer can be taken for this model's."""
        content = str(self._own.content_hash or uuid4())
        return digest(type(self._own).__qualname__, name_of(self._own), content, repr(self.abilities), self._samples)

    def _has(self, method: str) -> bool:
        return getattr(getattr(self._own, method), "__func__", None) is not getattr(interface.Model, method)

    def _score(self, pairs: Sequence[tuple[str, str]]) -> Batches[Score]:
        if not self._has("score"):
            return iter([[(at, Score(missing="the model has no score method")) for at in range(len(pairs))]])
        return self._call(Score, _as_score, dict(enumerate(pairs)), _BATCH, self._own.score)

    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> Batches[Reply]:
        own = self._own
        chats = {at: prompt for at, prompt in enumerate(prompts) if isinstance(prompt, Chat)}
        texts = {at: prompt for at, prompt in enumerate(prompts) if at not in chats}
        size = _BATCH if self._has("generate") else 1
        yield from self._call(Reply, _as_reply, chats, size, lambda batch: own.generate(batch, sampling))
        if self._has("complete"):
            yield from self._call(Reply, _as_reply, texts, 1, lambda batch: [own.complete(batch[0], sampling)])
        else:
            yield [(at, Reply(missing="the model has no complete method for plain text")) for at in texts]

    def _choose(self, prompts: Sequence[Chat], words: Sequence[str]) -> Batches[Choice]:
        choose = self._choose_by_scores if self._has("score") else self._choose_by_samples
        for start in range(0, len(prompts), _BATCH):
            yield list(enumerate(choose(prompts[start : start + _BATCH], words), start))

    def _choose_by_scores(self, chats: Sequence[Chat], words: Sequence[str]) -> Iterable[Choice]:
        columns = [_in_order(self._score([(chat.as_text(), f" {word}") for chat in chats])) for word in words]
        for scores in zip(*columns, strict=True):
            if cause := _first_cause(scores):
                yield Choice(missing=cause)
            else:
                logprobs = tuple(score.logprob or 0.0 for score in scores)
                yield Choice(logprobs, other_leads=1 - sum(map(math.exp, logprobs)) > math.exp(max(logprobs)))

    def _choose_by_samples(self, chats: Sequence[Chat], words: Sequence[str]) -> Iterable[Choice]:
        draws = [_in_order(self._generate(chats, Sampling(_SAMPLE_TOKENS, 1.0, seed))) for seed in range(self._samples)]
        for replies in zip(*draws, strict=True):
            cause = _first_cause(replies)
            yield Choice(missing=cause) if cause else choice_from_samples([reply.text for reply in replies], words)

    def _call(
        self,
        record: type[Answer],
        check: Callable[[object], Answer],
        items: Mapping[int, Any],
        size: int,
        method: Callable[[list[Any]], object],
    ) -> Batches[Answer]:
        """Call the user's method on `size` items at a time."""
        positions = list(items)
        for start in range(0, len(positions), size):
            batch = positions[start : start + size]
            try:
                found = method([items[at] for at in batch])
                is_list = isinstance(found, Iterable) and not isinstance(found, str | bytes | Mapping | set)
                answers = list(found) if is_list else None  # type: ignore[call-overload]
            except VestigeError:
                raise
            except Exception as error:  # It is the user's code.
                yield [(at, record(missing=self._cause(error))) for at in batch]
                continue
            if answers is None or len(answers) != len(batch):
                got = f"a {type(found).__name__}" if answers is None else len(answers)
                raise ModelError(f"{self.name} must return a list of {len(batch)} answers here, and returned {got}")
            yield list(zip(batch, map(check, answers), strict=True))

    def _cause(self, error: Exception) -> str:
        """The error's own message may quote a key or a prompt, so it is logged once and never stored."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
        if cause not in self._logged:
            self._logged.add(cause)
            log.warning("%s raised %s: %s", self.name, cause, error)
        return cause


class _NoCache(Cache):
    """A cache that keeps nothing."""

    def put(self, items: Iterable[tuple[str, Any]]) -> None:
        pass


def name_of(own: interface.Model) -> str:
    return str(own.name or type(own).__name__)


def _as_reply(found: object) -> Reply:
    reply = found if isinstance(found, Reply) else Reply(found)  # type: ignore[arg-type]
    if reply.missing:
        return Reply(thinking=str(reply.thinking or ""), missing=str(reply.missing))
    for text in (reply.text, reply.thinking):
        if not isinstance(text, str):
            return Reply(missing=f"the model returned {type(text).__name__} in place of text")
    thinking, said = split_thinking(reply.text)
    return Reply(said, "\n".join(filter(None, [reply.thinking, thinking])), bool(reply.cut))


def _as_score(found: object) -> Score:
    score = found if isinstance(found, Score) else Score(found)  # type: ignore[arg-type]
    if score.missing:
        return Score(missing=str(score.missing))
    values: list[Any] = [score.logprob, *(score.tokens if isinstance(score.tokens, Iterable) else [None])]
    for value in values:
        if not isinstance(value, Real) or isinstance(value, bool):
            return Score(missing=f"the model returned {type(value).__name__} in place of a log-probability")
        if not -math.inf < float(value) <= 1e-6:
            return Score(missing="the model returned a log-probability that is above 0, infinite or not a number")
    return replace(score, logprob=float(values[0]), tokens=tuple(map(float, values[1:])), bound=bool(score.bound))


def _in_order(batches: Batches[Answer]) -> list[Answer]:
    answers = {at: answer for batch in batches for at, answer in batch}
    return [answers[at] for at in sorted(answers)]


def _first_cause(answers: Iterable[Score | Reply]) -> str | None:
    return next(filter(None, (answer.missing for answer in answers)), None)
