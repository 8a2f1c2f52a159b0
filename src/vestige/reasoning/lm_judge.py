"""A language model, local or served, as the judge of supporting subgraphs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median_high

from vestige.data.hashing import digest
from vestige.models.base import Chat, Model, Reply, Sampling
from vestige.reasoning.masking import mask
from vestige.reasoning.rubric import TOP_SCORE, prompt, verdict
from vestige.reasoning.subgraph import INFERABLE, Edge, Judgement, Subgraph
from vestige.reasoning.trimming import edges_of, probability, ranked_paths, strongest_paths
from vestige.runs.settings import JudgeSettings

_TEMPERATURE = 0.7
"""For every call but the first try of the first round, which is greedy."""
_PIECE = re.compile(rb"[A-Z]?[a-z]{1,5}|[^ ]")
_TOKENS_PER_TURN = 6


@dataclass
class _Case:
    """What the judge is shown of one subgraph, under its real names, and the last reply of each round."""

    shown: Subgraph
    chat: Chat
    edges_cut: int
    replies: list[Reply] = field(default_factory=list)


class ModelJudge:
    """A language model as judge: the median of its scores over several rounds. A reply with no score is never a 0."""

    def __init__(self, model: Model, settings: JudgeSettings, seed: int = 0) -> None:
        self.name = model.name
        self.model = model
        self.settings = settings
        self.seed = seed

    def judge(self, subgraphs: Sequence[Subgraph]) -> list[Judgement]:
        """Judge each subgraph. All of them go to the model in one batch a round."""
        prepared = [self._prepare(subgraph) for subgraph in subgraphs]
        cases = [item for item in prepared if isinstance(item, _Case)]
        for round_ in range(self.settings.rounds):
            for case, reply in zip(cases, self._ask([case.chat for case in cases], round_), strict=True):
                case.replies.append(reply)
        return [_conclude(item) if isinstance(item, _Case) else item for item in prepared]

    def _prepare(self, subgraph: Subgraph) -> _Case | Judgement:
        """The largest part of the subgraph that fits the judge, or the judgement if there is nothing to ask."""
        edges = tuple(sorted(set(subgraph.edges)))
        if not edges:
            return Judgement(0, "the subgraph is empty")
        if len(edges) <= self.settings.max_edges and self._fits(chat := self._chat(subgraph, edges)):
            return _Case(subgraph, chat, 0)
        paths = strongest_paths(subgraph, self.settings.max_edges)
        for count in range(len(paths), 0, -1):
            kept = edges_of(paths[:count])
            if self._fits(chat := self._chat(subgraph, kept)):
                return _Case(replace(subgraph, edges=kept), chat, len(edges) - len(kept))
        cause = "it has no path to be cut down to"
        if paths:
            cause = (
                f"the rubric, one path and a reply of {self.settings.max_tokens} tokens (judging.max_tokens) "
                f"do not fit its context of {self.model.abilities.context_tokens} tokens"
            )
        return Judgement(None, f"the subgraph is too large for {self.name}: {cause}", edges_cut=len(edges))

    def _chat(self, subgraph: Subgraph, edges: tuple[Edge, ...]) -> Chat:
        return prompt(mask(subgraph, edges) if self.settings.mask_names else replace(subgraph, edges=edges))

    def _fits(self, chat: Chat) -> bool:
        context = self.model.abilities.context_tokens
        return context is None or _tokens(chat) + self.settings.max_tokens <= context

    def _ask(self, chats: list[Chat], round_: int) -> list[Reply]:
        """One reply a chat: the first that holds a verdict, or the last try."""
        replies: dict[Chat, Reply] = {}
        pending = list(dict.fromkeys(chats))
        for attempt in range(1 + self.settings.retries):
            if not pending:
                break
            replies.update(zip(pending, self.model.generate(pending, self._sampling(round_, attempt)), strict=True))
            pending = [chat for chat in pending if verdict(replies[chat]) is None]
        return [replies[chat] for chat in chats]

    def _sampling(self, round_: int, attempt: int) -> Sampling:
        if round_ == attempt == 0:
            return Sampling(self.settings.max_tokens)
        seed = int(digest(self.seed, round_, attempt), 16) % 2**31
        return Sampling(self.settings.max_tokens, _TEMPERATURE, seed)


def _tokens(chat: Chat) -> int:
    """A prompt's length, estimated about a tenth high for English, since a server's tokenizer is not at hand."""
    return sum(len(_PIECE.findall(turn["content"].encode())) + _TOKENS_PER_TURN for turn in chat.messages())


def _conclude(case: _Case) -> Judgement:
    rounds = tuple(verdict(reply) for reply in case.replies)
    scores = [score for score in rounds if score is not None]
    score = _median(rounds)
    paths = ranked_paths(case.shown)
    chain = next((path for path in paths if len(path) > 1), paths[0] if paths else ())
    strength = 0.0
    if score is not None and [edge.fact for edge in chain] not in ([], [case.shown.target]):
        tie_break = 0.5 / len(rounds) ** 2  # Less than the gap between any two different means.
        strength = (fmean(scores) + tie_break * probability(chain)) / (TOP_SCORE + tie_break)
    reasoning = tuple(_transcript(reply) for reply in case.replies)
    return Judgement(score, _reason(case, rounds, score), chain, strength, rounds, reasoning, case.edges_cut)


def _median(rounds: Sequence[int | None]) -> int | None:
    """The median of the scored rounds, unless it is low and the unscored ones could have made it inferable."""
    scores = [score for score in rounds if score is not None]
    if not scores:
        return None
    median = median_high(scores)
    at_most = median_high([TOP_SCORE if score is None else score for score in rounds])
    return None if median < INFERABLE <= at_most else median


def _reason(case: _Case, rounds: Sequence[int | None], score: int | None) -> str:
    scores = [each for each in rounds if each is not None]
    failures = [_failure(reply) for reply, each in zip(case.replies, rounds, strict=True) if each is None]
    parts = []
    if scores:
        parts.append(f"the judge gave {', '.join(map(str, scores))} (spread {max(scores) - min(scores)})")
    if failures:
        parts.append(f"no verdict in {len(failures)} of {len(rounds)} rounds: {', '.join(dict.fromkeys(failures))}")
    if scores and score is None:
        parts.append("too few rounds were scored to rule inference out")
    if case.edges_cut:
        parts.append(f"cut to its strongest paths to fit the judge, leaving out {case.edges_cut} of its edges")
    return "; ".join(parts)


def _failure(reply: Reply) -> str:
    if reply.missing:
        return reply.missing
    if reply.cut:
        return "the reply was cut off at the token limit (judging.max_tokens)"
    return "the reply did not end with a score from 0 to 5"


def _transcript(reply: Reply) -> str:
    return f"<think>{reply.thinking}</think>\n{reply.text}" if reply.thinking else reply.text
