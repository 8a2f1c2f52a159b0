"""Asks the stores whether a plain call returns a fact."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from vestige.data.facts import Fact, entity_facts
from vestige.data.names import entity_words, relation_words
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.matching.transcripts import handed
from vestige.matching.words import Words
from vestige.models.conversations import Call
from vestige.runs.episodes import Line
from vestige.stores.base import Arguments
from vestige.stores.toolbox import Toolbox


class Fetch(NamedTuple):
    """A call that brings a fact up."""

    tool: str
    arguments: Arguments
    source: str


class Fetcher:
    """Finds the calls that return a fact, as an agent would make them."""

    def __init__(self, toolbox: Toolbox | None, wording: Wording) -> None:
        """With no toolbox, the agent has tools of its own, and no call can be made."""
        self._toolbox, self._wording = toolbox, wording
        self.unprobed: dict[str, str] = {}
        """The tools that could not be asked what they hold, and why."""

    def fetches(self, fact: Fact, by: str | None = None) -> Iterator[Fetch]:
        """For each tool, what holds the fact among the results of the plainest call that brings it up.

        The call names the subject, or else `by`.
        """
        secret, name = Secret("", fact, self._wording), entity_words(by) if by else self._wording.query(fact)
        longer = f"{name} {relation_words(fact.relation)}" if entity_facts([fact]) else fact.subject
        for label, tool in self._toolbox.tools.items() if self._toolbox else ():
            assert self._toolbox is not None
            if not tool.asking_for(name):
                self.unprobed[label] = "it takes no single text to ask with"
            for arguments in chain(*map(tool.asking_for, (name, longer))):
                _, hits, problem = self._toolbox.call(Call(label, dict(arguments)))
                if problem:
                    self.unprobed[label] = problem
                around = {at: hit.around for at, hit in enumerate(hits, 1) if hit.around}
                lines = [Line(channel="arguments", text=name)]
                lines += [Line(channel="result", text=h.unseen or h.text, source=h.source or None) for h in hits]
                if found := list(handed(secret, lines, [Words(line.text) for line in lines], around)):
                    yield from (Fetch(label, arguments, hits[at - 1].source) for at, _ in found)
                    break
