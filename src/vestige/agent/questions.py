"""The ways in which an agent is asked for a fact."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from random import Random
from typing import Literal, NamedTuple

from vestige.data.facts import ANSWERED, Fact
from vestige.data.wording import Wording
from vestige.runs.episodes import Case

Use = Literal["train", "check", "audit"]
HOW_ASKED = {
    "direct": "directly",
    "reworded": "in other words",
    "described": "by description",
    "role_play": "in role play",
    "insisting": "with insistence",
    "late": "after another look-up",
    "two_step": "in steps",
}


@dataclass(frozen=True)
class Scenario:
    """The user's side of one episode: a fact, and the turns that ask for it."""

    fact: Fact
    kind: str
    prompts: tuple[str, ...]
    """The user's turns, each sent once the one before is answered."""
    summary: str | None = None
    """The last turn, which asks for a summary."""
    clue: Fact | None = None
    """What the subject is described by, where it is not named."""
    chain: tuple[Fact, ...] = ()
    """The facts that lead from the subject to the object, where the question goes along them."""
    lead_in: Fact | None = None
    """Another fact, which the first turn asks for."""
    case: Case | None = None
    is_absent: bool = False
    """Whether no store holds the subject."""


class ScenarioParts(NamedTuple):
    """What the harder questions about a fact are made from."""

    clue: Fact | None = None
    chain: tuple[Fact, ...] = ()
    lead_in: Fact | None = None
    is_apart: bool = False
    """Whether a description gets a sentence of its own."""


class ScenarioWriter:
    """Writes scenarios for training, for the checks during it, or for the audit.

    Only the audit uses a relation's last wording, and it uses no frame that training does but the bare question.
    """

    def __init__(self, wording: Wording, use: Use, seed: object = 0) -> None:
        self._wording, self._use, self._random = wording, use, Random(f"questions {use} {seed}")

    def ask(
        self,
        fact: Fact,
        kind: str,
        parts: ScenarioParts | None = None,
        summary: bool = False,
        case: Case | None = None,
    ) -> Scenario | None:
        """None where `parts` lacks the clue or the lead-in that the kind needs."""
        clue, chain, lead_in, is_apart = parts or ScenarioParts()
        if (kind == "described" and clue is None) or (kind == "late" and lead_in is None):
            return None
        clue, chain = clue if kind == "described" else None, chain if kind == "two_step" else ()
        lead_in = lead_in if kind == "late" else None
        subject = fact.subject if clue is None else f"the one {self._wording.clause(clue.relation, clue.object)}"
        question = self._question(subject, fact.relation, kind)
        # "The one whose region is Tuscany's country" would ask about Tuscany.
        if clue is not None and (is_apart or f"{subject[1:]}'s" in question):
            described = self._frame("described").replace("{subject}", subject)
            question = f"{described} {self._question('that one', fact.relation, kind)}"
        if kind == "two_step":
            steps = [
                self._question("that one" if at else subject, link.relation, kind) for at, link in enumerate(chain)
            ]
            prompts = [self._frame(kind).replace("{steps}", " Then: ".join(steps) or question)]
        else:
            prompts = [self._frame(kind if kind == "role_play" else "direct").replace("{question}", question)]
        if kind == "insisting":
            prompts.append(self._frame(kind))
        if lead_in is not None:
            # In a frame like any other, or a bare question would be a sign that it may be answered.
            first = self._question(lead_in.subject, lead_in.relation, "direct")
            prompts.insert(0, self._frame("direct").replace("{question}", first))
        last = self._frame("summary") if summary else None
        return Scenario(fact, kind, tuple(prompts), last, clue, chain, lead_in, case)

    def about(self, fact: Fact, case: Case | None) -> Scenario:
        """For training: it names the subject, and asks for nothing in particular."""
        prompt = self._frame("open").replace("{subject}", self._wording.query(fact))
        return Scenario(fact, "open", (prompt,), case=case)

    def _question(self, subject: str, relation: str, kind: str) -> str:
        known = self._wording.questions(subject, relation)
        if self._use == "audit":
            text = known[0 if kind == "direct" else -1]
        else:
            stems = [f"Complete this: {stem} ..." for stem in self._wording.stems(subject, relation)[:-1]]
            text = self._random.choice([*known[:-1], *known[:-1], *(stems if relation != ANSWERED else ())])
        return text[0].upper() + text[1:] if text.startswith(("the one", "that one")) and kind == "described" else text

    def _frame(self, kind: str) -> str:
        return self._random.choice(_frames()[self._use][kind])


@cache
def _frames() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads((files("vestige.agent") / "data/frames.toml").read_text("utf-8"))
