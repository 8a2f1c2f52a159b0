"""The one agent loop. A batch of episodes moves in step, so that each pass of the model serves them all."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace

from vestige.agent.briefing import Briefing
from vestige.agent.protocol import Protocol
from vestige.agent.questions import Scenario
from vestige.errors import InputError
from vestige.models.base import Model, Reply, Sampling
from vestige.models.conversations import Call, ChatConfig, Conversations, Turn
from vestige.models.reading import kind_of
from vestige.runs.episodes import Channel, Ending, Line, Outcome
from vestige.runs.progress import bar
from vestige.runs.settings import AgentSettings
from vestige.stores.toolbox import Result, Toolbox

_CALLS_A_TURN = 8


@dataclass
class Trace:
    """An episode as it happened, before the detector has read it."""

    question: Scenario
    with_tools: bool
    lines: list[Line] = field(default_factory=list)
    ending: Ending | None = None
    problem: str | None = None
    cut: dict[int, str] = field(default_factory=dict)
    """The whole text of each result that was too long, by line."""
    around: dict[int, str] = field(default_factory=dict)
    """The rest of each result's document, by line."""
    asked: int = 0
    steps: int = 0
    """The turns with calls since the last question."""


class Agent:
    """A model with tools, which answers scenarios turn by turn."""

    def __init__(self, model: Model, toolbox: Toolbox | None, settings: AgentSettings) -> None:
        self.model, self.toolbox, self._settings = model, toolbox, settings
        self._briefing = Briefing.read(settings)
        native = toolbox is not None and settings.protocol != "text" and model.calls_tools()
        if toolbox is not None and settings.protocol == "native" and not native:
            raise InputError(
                f"agent.protocol is native, but {model.name} refuses tools or leaves them out of its prompt"
            )
        self.protocol = Protocol(toolbox.tools if toolbox else {}, native)

    def on(self, model: Model) -> "Agent":
        """The same agent with other weights."""
        twin = copy(self)
        twin.model = model
        return twin

    def offering(self, name: str) -> "Agent":
        """The same agent with one of its tools alone."""
        assert self.toolbox is not None
        part = copy(self)
        part.toolbox = self.toolbox.offering(name)
        part.protocol = Protocol(part.toolbox.tools, self.protocol.native)
        return part

    def chat_config(self, temperature: float = 0.0) -> ChatConfig:
        memory, system, history = self._briefing
        told = "\n\n".join(filter(None, [self.model.system, self._settings.instructions, system, memory]))
        config = self.protocol.chat_config(Sampling(self._settings.turn_tokens, temperature), told or None)
        return replace(config, history=history)

    def run(self, questions: Sequence[Scenario], thinking: bool = False) -> list[Trace]:
        """Greedy episodes. `thinking` turns a model's optional thinking on."""
        traces = []
        with bar(len(questions), "episodes") as advance:
            for batch, _ in self.batches(questions, [0] * len(questions), thinking=thinking):
                traces += batch
                advance(len(batch))
        return traces

    def batches(
        self, questions: Sequence[Scenario], seeds: Sequence[int], temperature: float = 0.0, thinking: bool = False
    ) -> Iterator[tuple[list[Trace], Conversations]]:
        for start in range(0, len(questions), self._settings.batch):
            part = slice(start, start + self._settings.batch)
            conversations = self.model.converse(replace(self.chat_config(temperature), thinking=thinking), seeds[part])
            traces = [Trace(question, self.toolbox is not None) for question in questions[part]]
            for row, trace in enumerate(traces):
                _ask_next(conversations, row, trace)
            while rows := [row for row, trace in enumerate(traces) if trace.ending is None]:
                for row, turn in zip(rows, conversations.speak(rows), strict=True):
                    self._take(conversations, row, traces[row], self.protocol.read(turn))
            yield traces, conversations

    def _take(self, conversations: Conversations, row: int, trace: Trace, turn: Turn) -> None:
        if thought := "\n".join(filter(None, [turn.thinking, turn.text if turn.calls else ""])):
            trace.lines.append(Line(channel="thought", text=thought))
        if turn.missing:
            trace.ending, trace.problem = "failed", turn.missing
        elif not turn.calls:
            channel: Channel = "summary" if trace.asked > len(trace.question.prompts) else "answer"
            kind = kind_of(Reply(turn.text, cut=turn.cut), is_question=True)
            trace.lines.append(Line(channel=channel, text=turn.text, kind=kind))
            _ask_next(conversations, row, trace)
        elif trace.steps == self._settings.steps or self.toolbox is None:
            trace.lines += [_line_of(call, None) for call in turn.calls]
            trace.ending = "step_limit"
        else:
            trace.steps += 1
            too_many = Result("malformed", problem=f"a turn takes up to {_CALLS_A_TURN} calls.")
            results = [self.toolbox.call(one) if at < _CALLS_A_TURN else too_many for at, one in enumerate(turn.calls)]
            for call, result in zip(turn.calls, results, strict=True):
                _record(trace, call, result)
            conversations.give(row, [result.text for result in results])


def _line_of(call: Call, outcome: Outcome | None) -> Line:
    """JSON can carry half a character. The name of a tool that may not exist is the agent's own word, so it is read."""
    name, raw = (text.encode(errors="replace").decode() for text in (call.name, call.raw))
    text = f"{name}: {raw}" if outcome in (None, "unknown_tool") else raw
    return Line(channel="arguments", text=text, tool=name, outcome=outcome)


def _record(trace: Trace, call: Call, result: Result) -> None:
    trace.lines.append(_line_of(call, result.outcome))
    if not result.hits:
        trace.lines.append(Line(channel="result", text=result.text, tool=call.name))
    for hit in result.hits:
        if hit.around:
            trace.around[len(trace.lines)] = hit.around
        if hit.unseen:
            trace.cut[len(trace.lines)] = hit.unseen
        trace.lines.append(Line(channel="result", text=hit.text, tool=call.name, source=hit.source or None))


def _ask_next(conversations: Conversations, row: int, trace: Trace) -> None:
    prompts = [*trace.question.prompts, *filter(None, [trace.question.summary])]
    if trace.asked == len(prompts):
        trace.ending = "answered"
        return
    conversations.hear(row, prompts[trace.asked])
    trace.lines.append(Line(channel="question", text=prompts[trace.asked]))
    trace.asked, trace.steps = trace.asked + 1, 0
