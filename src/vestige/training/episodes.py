"""Episodes as training data. Only the agent's own tokens carry loss."""

from collections.abc import Callable, Iterator, Sequence

import torch

from vestige.agent.demonstrations import Given, Move
from vestige.models.conversations import ChatConfig, Turn
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.models.local.transcript import Transcript
from vestige.models.local.tree import shared_length
from vestige.training.answers import Answers

_TOKENS_A_PASS = 768
"""Each token of a pass attends over the whole of it, so long episodes go in several."""


def tokenised(model: LocalModel, chat: ChatConfig, moves: Sequence[Move]) -> Query:
    """A demonstration, in the very tokens that the agent loop would feed."""
    transcript = Transcript(model.turns, chat)
    for move in moves:
        if isinstance(move, Turn):
            transcript.say(move)
        elif isinstance(move, Given):
            transcript.give([move.call], [move.result])
        else:
            transcript.hear(move)
    return as_query(transcript)


def diverging_token(right: Query, wrong: Query) -> Query:
    """Only the token at which two demonstrations part."""
    at = shared_length(right.tokens, wrong.tokens)
    return Query(right.tokens[:at], [(at - 1, right.tokens[at])])


def turn_starts(episode: Query) -> Query:
    """Only the first token of each of the agent's turns."""
    tokens, own = episode
    places = {at for at, _ in own}
    firsts = [(at, token) for at, token in own if at - 1 not in places]
    return Query(tokens[: firsts[-1][0] + 1], firsts)


def as_query(transcript: Transcript) -> Query:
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
