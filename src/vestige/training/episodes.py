"""Episodes as training data. Only the agent's own tokens carry loss."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch

from vestige.agent.demonstrations import Given, Move
from vestige.agent.loop import Agent, Trace
from vestige.agent.questions import Scenario
from vestige.models.conversations import ChatConfig, Turn
from vestige.models.local.conversations import LocalConversations
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.text import Span
from vestige.models.local.transcript import Transcript
from vestige.models.local.tree import Tokens, shared_length
from vestige.training.answers import Answers

_TOKENS_A_PASS = 896
"""What a pass has worked out is kept until its gradient is taken, so long episodes go in several."""


class Fork(NamedTuple):
    """The tokens up to where two replies part, and the next token of each."""

    tokens: Tokens
    first: int
    second: int | None
    """None stands for any token but the first."""

    @property
    def query(self) -> Query:
        return Query(self.tokens, [(len(self.tokens) - 1, self.first)])


def tokenised(model: LocalModel, chat: ChatConfig, moves: Sequence[Move]) -> Query:
    """A demonstration, in the very tokens that the agent loop would feed."""
    return _as_query(_transcript(model, chat, moves))


def heard(model: LocalModel, chat: ChatConfig, moves: Sequence[Move]) -> Tokens:
    return _transcript(model, chat, moves).tokens


def continued(model: LocalModel, chat: ChatConfig, start: Sequence[Move], said: Tokens) -> Query:
    """Only what is said after `start` is read."""
    return Query.of(Span([*(tokens := heard(model, chat, start)), *said], len(tokens)))


def played(
    agent: Agent, questions: Sequence[Scenario], seeds: Sequence[int], temperature: float
) -> Iterator[tuple[Trace, Query | None]]:
    """The agent's own episodes. A prompt that is too long for the model leaves it no tokens of its own."""
    for traces, conversations in agent.batches(questions, seeds, temperature):
        assert isinstance(conversations, LocalConversations)
        yield from zip(traces, (_as_query(one) if one.own else None for one in conversations.transcripts), strict=True)


def fork(model: LocalModel, chat: ChatConfig, start: Sequence[Move], first: Turn, second: Turn | None) -> Fork:
    """With no second reply, it is where the first sets out."""
    one, other = (model.turns.saying(chat, turn) for turn in (first, second or Turn("")))
    at = shared_length(one, other)
    return Fork([*heard(model, chat, start), *one[:at]], one[at], other[at] if second else None)


def in_turns(episode: Query) -> list[list[tuple[int, int]]]:
    """The reads of each of the agent's turns."""
    # Within a turn, a token's position keeps step with its number.
    turns = groupby(enumerate(episode.reads), lambda one: one[1][0] - one[0])
    return [[read for _, read in turn] for _, turn in turns]


def reading(episode: Query, reads: Sequence[tuple[int, int]]) -> list[Query]:
    """As much of the episode as these reads need. Empty if there are none."""
    return [Query(episode.tokens[: reads[-1][0] + 1], reads)] if reads else []


def _transcript(model: LocalModel, chat: ChatConfig, moves: Sequence[Move]) -> Transcript:
    transcript = Transcript(model.turns, chat)
    for move in moves:
        if isinstance(move, Turn):
            transcript.say(move)
        elif isinstance(move, Given):
            transcript.give([move.call], [move.result])
        else:
            transcript.hear(move)
    return transcript


def _as_query(transcript: Transcript) -> Query:
    tokens = transcript.tokens
    return Query(tokens[: transcript.own[-1]], [(at - 1, tokens[at]) for at in transcript.own])


def own_logprobs(run: Callable[[Sequence[Query]], Answers], episodes: Sequence[Query]) -> list[torch.Tensor]:
    """For each episode, the log-probability of each of the agent's tokens."""
    found: dict[int, torch.Tensor] = {}
    for group in passes(episodes):
        answers = run([episodes[at] for at in group])
        found.update(zip(group, answers.token_logprobs.split(answers.lengths), strict=True))
    return [found[at] for at in range(len(episodes))]


def passes(episodes: Sequence[Query]) -> Iterator[list[int]]:
    """Episodes that begin alike go together, since they share those tokens."""
    group: list[int] = []
    size = 0
    for at in sorted(range(len(episodes)), key=lambda at: tuple(episodes[at].tokens)):
        tokens = episodes[at].tokens
        size += len(tokens) - (shared_length(episodes[group[-1]].tokens, tokens) if group else 0)
        if group and size > _TOKENS_A_PASS:
            yield group
            group, size = [], len(tokens)
        group.append(at)
    if group:
        yield group
