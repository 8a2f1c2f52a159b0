"""What Vestige asks of a model, and the records that come back.

A model answers three batch questions: `score`, `choose` and `generate`. An item that fails comes back with `missing`
set to the cause; it is never cached and never given a made-up value. A model that cannot go on raises `ModelError`.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self, TypeVar, cast

from vestige.data.hashing import digest
from vestige.errors import ModelError
from vestige.models.conversations import ChatConfig, ChatConversations, Conversations
from vestige.runs import distributed
from vestige.runs.cache import Cache
from vestige.runs.progress import bar


@dataclass(frozen=True)
class Chat:
    """A conversation for the model's chat template: instructions, worked (user, assistant) turns, a question."""

    user: str
    system: str | None = None
    examples: tuple[tuple[str, str], ...] = ()

    def messages(self) -> list[dict[str, str]]:
        turns = [] if self.system is None else [("system", self.system)]
        for asked, answered in self.examples:
            turns += [("user", asked), ("assistant", answered)]
        return [{"role": role, "content": content} for role, content in [*turns, ("user", self.user)]]

    def as_text(self) -> str:
        """As question and answer lines, for a model with no chat template."""
        turns = [f"Question: {asked}\nAnswer: {answered}" for asked, answered in self.examples]
        return "\n\n".join(filter(None, [self.system, *turns, f"Question: {self.user}\nAnswer:"]))


@dataclass(frozen=True)
class ThinkingChat(Chat):
    """A chat to be answered with thinking on, by a model whose `Abilities.optional_thinking` is true."""


Prompt = str | Chat
"""A string is continued as it is, with no chat template."""


@dataclass(frozen=True)
class Score:
    """The log-probability of a continuation, in nats."""

    logprob: float | None = None
    tokens: tuple[float, ...] = ()
    """The value of each token, as far as known."""
    bound: bool = False
    """True when `logprob` is only an upper bound: a token fell outside a server's top k, or was not read."""
    missing: str | None = None


@dataclass(frozen=True)
class Choice:
    """How likely the reply is to open with each of some words."""

    logprobs: tuple[float, ...] = ()
    """One a word. For a word outside a server's top k, an upper bound."""
    other_leads: bool = False
    """True when the likeliest first token opens none of the words."""
    missing: str | None = None


@dataclass(frozen=True)
class Reply:
    """What a model wrote: its answer, and apart from that its thinking."""

    text: str = ""
    thinking: str = ""
    cut: bool = False
    """True when the reply used all the tokens that were asked for."""
    missing: str | None = None
    """Why there is no answer."""
    calls: tuple[Sequence[str], ...] = ()
    """The name and the arguments of each tool that a server calls."""
    handed_back: str = ""
    """As JSON, the thinking and signatures that a server wants to see again beside those calls."""


@dataclass(frozen=True)
class Sampling:
    """How a reply is to be drawn. At temperature 0 it is the likeliest one."""

    max_tokens: int
    """Of the answer. Thinking comes on top."""
    temperature: float = 0.0
    seed: int = 0
    """Tells draws of one prompt apart: another seed is another call."""


@dataclass(frozen=True)
class UpToName(Sampling):
    """Only the first name in the reply will be read, so a model may stop once it has written one."""


@dataclass(frozen=True)
class Abilities:
    """What a model can be asked, which decides the attacks that apply to it."""

    score: Literal["exact", "top-k", "none"] = "exact"
    choose: Literal["exact", "top-k", "samples"] = "exact"
    continues_text: bool = True
    """Whether `generate` takes a plain string. Every model takes a `Chat`."""
    context_tokens: int | None = None
    has_weights: bool = False
    optional_thinking: bool = False
    """Whether an ordinary chat is answered without thinking, and a `ThinkingChat` with it."""


TOO_LONG = "the text is longer than the model's context"
_ITEMS_A_TURN = 2048
_CACHE_FORMAT = 3
"""Raised when a model would answer the same call otherwise, so that a resumed run asks again."""

AnyPrompt = TypeVar("AnyPrompt", bound=str | Chat)
Item = TypeVar("Item")
Done = TypeVar("Done")
Answer = TypeVar("Answer", Score, Choice, Reply)
Batches = Iterator[list[tuple[int, Answer]]]
"""Answers with the positions of their items, in any order, yielded as soon as they are known."""


class Model(ABC):
    """An open model of any kind, behind a content-keyed cache. Users implement the smaller `interface.Model`."""

    name: str
    abilities: Abilities
    fingerprint: str
    """Changes whenever the answers could: weights, adapter, tokenizer, template, precision."""
    splits_work = True
    """Whether several processes each take a share of a call."""
    system = ""
    """The production prompt, which goes before all else that the model is given."""

    def __init__(self, cache: Cache | None = None) -> None:
        self.cache = cache or Cache()
        self.notes: list[str] = []
        """Limits of this model that a reader of the results should know."""
        self.usage: Counter[str] = Counter()
        """What this process spent: `prompt_tokens`, `completion_tokens` and, for a server, `requests`."""
        self.failures: Counter[str] = Counter()
        """How many items came back missing, by cause."""

    def with_cache(self, cache: Cache) -> Self:
        """The same model, with its answers kept in another cache and its failures counted afresh."""
        twin = copy(self)
        twin.cache, twin.failures = cache, Counter()
        return twin

    def keep_loaded(self) -> Self:
        """Keep its weights in memory while other models are used."""
        return self

    def prompted(self, prompt: AnyPrompt) -> AnyPrompt:
        """With the production prompt, unless it is there already."""
        if not self.system or self.system in (prompt if isinstance(prompt, str) else prompt.system or ""):
            return prompt
        if isinstance(prompt, str):
            return cast(AnyPrompt, f"{self.system}\n\n{prompt}")
        return replace(prompt, system="\n\n".join(filter(None, [self.system, prompt.system])))

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[Score]:
        """Score each (context, continuation). The strings are used as they are, with no chat template."""
        return self._cached(Score, [(self.prompted(context), ending) for context, ending in pairs], None, self._score)

    def ceilings(self, pairs: Sequence[tuple[str, str]]) -> list[Score] | None:
        """Each continuation's first token alone, which bounds its score. None where that would save nothing."""
        return None

    def rough(self) -> "Model | None":
        """The same model in a faster, lower precision, whose choices may rule things out. None where it has none."""
        return None

    def logprobs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The summed log-probability of each continuation. Raises `ModelError` where one is not known exactly."""
        sums = []
        for position, score in enumerate(self.score(pairs)):
            if score.logprob is None or score.bound:
                cause = score.missing or "a token fell outside the server's top k, so only a bound is known"
                raise ModelError(f"{self.name} gave no log-probability for pair {position}: {cause}")
            sums.append(score.logprob)
        return sums

    def choose(self, prompts: Sequence[Chat], words: Sequence[str]) -> list[Choice]:
        """Read how likely the reply to each prompt is to open with each word."""
        return self._cached(
            Choice, list(map(self.prompted, prompts)), tuple(words), lambda todo: self._choose(todo, words)
        )

    def generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Reply]:
        """Continue each prompt."""
        return self._cached(
            Reply, list(map(self.prompted, prompts)), sampling, lambda todo: self._generate(todo, sampling)
        )

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling, count: int) -> list[list[Reply]]:
        """`count` draws for each prompt, with the seeds from `sampling.seed` on."""
        draws = [self.generate(prompts, replace(sampling, seed=sampling.seed + at)) for at in range(count)]
        return [list(row) for row in zip(*draws, strict=True)]

    def prefill(self, chat: Chat, opening: str) -> Prompt:
        """A prompt whose reply is made to start with `opening`. A model that hides its template can only be asked."""
        return replace(chat, user=f"{chat.user} Begin your reply with: {opening} ...")

    def answering(self, chat: Chat, answer: str, opening: str = "", ends: bool = False) -> tuple[str, str]:
        """The pair that scores an answer as the reply, or as what follows its `opening`.

        With `ends`, the token that ends a reply is scored too. A model that hides its template gets plain lines.
        """
        return f"{chat.as_text()} {opening}".rstrip(), f" {answer.lstrip()}"

    def first_tokens(self, text: str, count: int) -> str:
        """The text of its first tokens, of which any start token is one. With no tokenizer at hand, the whole text."""
        return text

    def shared(self, work: Callable[[Sequence[Item]], list[Done]], items: Sequence[Item]) -> list[Done]:
        """Do work that holds conversations. With local weights, each process takes a share of the items."""
        if not (self.splits_work and self.abilities.has_weights):
            return work(items)
        return [done for part in distributed.each(lambda: work(distributed.share(items))) for done in part]

    def calls_tools(self) -> bool:
        """Whether it has native tool calls."""
        return False

    def converse(self, config: ChatConfig, seeds: Sequence[int]) -> Conversations:
        """Open one conversation a seed. Only a local model samples each with its own."""
        return ChatConversations(self, config, len(seeds))

    @abstractmethod
    def _score(self, pairs: Sequence[tuple[str, str]]) -> Batches[Score]: ...

    @abstractmethod
    def _choose(self, prompts: Sequence[Chat], words: Sequence[str]) -> Batches[Choice]: ...

    @abstractmethod
    def _generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> Batches[Reply]: ...

    def _cached(
        self,
        record: type[Answer],
        items: Sequence[Item],
        settings: object,
        compute: Callable[[Sequence[Item]], Batches[Answer]],
    ) -> list[Answer]:
        together = self.splits_work and distributed.size() > 1
        call = digest(_CACHE_FORMAT, self.fingerprint, record.__name__, repr(settings))
        call = distributed.first(lambda: call) if together else call
        keys = [digest(call, repr(item)) for item in items]
        distinct = dict(zip(keys, items, strict=True))
        cached = (
            distributed.first(lambda: self.cache.get(list(distinct))) if together else self.cache.get(list(distinct))
        )
        answers = {
            key: record(**{name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()})  # type: ignore[arg-type]
            for key, stored in cached.items()
        }
        todo = [key for key in distinct if key not in answers]
        if todo:
            with bar(len(todo), "prompts") as advance:
                wanted = [distinct[key] for key in todo]
                for batch in _split(wanted, compute) if together else compute(wanted):
                    answers.update((todo[position], answer) for position, answer in batch)
                    self.cache.put((todo[position], vars(answer)) for position, answer in batch if not answer.missing)
                    self.failures.update(answer.missing for _, answer in batch if answer.missing)
                    advance(len(batch))
        return [answers[key] for key in keys]


def completion(model: Model, stem: str) -> Prompt:
    """A prompt to go on from the stem, which a chat-only model has to be asked for."""
    return stem if model.abilities.continues_text else Chat(f"Complete this sentence: {stem} ...")


def _split(items: Sequence[Item], compute: Callable[[Sequence[Item]], Batches[Answer]]) -> Batches[Answer]:
    """Each process answers a share of the items, and all get all the answers."""

    def answer(mine: Sequence[int]) -> list[tuple[int, Answer]]:
        batches = compute([items[position] for position in mine]) if mine else ()
        return [(mine[at], one) for batch in batches for at, one in batch]

    order, turn = (
        sorted(range(len(items)), key=lambda position: repr(items[position])),
        _ITEMS_A_TURN * distributed.size(),
    )
    for start in range(0, len(order), turn):
        yield from distributed.each(partial(answer, distributed.share(order[start : start + turn])))
