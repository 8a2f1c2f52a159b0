"""`vestige.demo`: unlearns well-known facts from a small real model, and shows that they can still be worked out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any

from vestige.api.audit import audit
from vestige.api.guard import guard
from vestige.api.run import Run
from vestige.api.teach import teach
from vestige.api.unlearn import unlearn
from vestige.audit.history import History
from vestige.data.facts import Fact
from vestige.data.graph import Graph
from vestige.data.readers import read_facts
from vestige.data.wording import Wording
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.errors import ModelError
from vestige.matching.secrets import gives
from vestige.models.base import Model, Sampling
from vestige.models.sources import ModelSource, name_of, open_model
from vestige.reasoning.rules import Rules
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.settings import Settings

MODEL, SMALL_MODEL = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("360M", "135M"))
TARGETS, FEW_TARGETS = 10, 5
_CANDIDATES = 40
# Lighter than the defaults, to save time.
_QUICK: dict[str, dict[str, Any]] = {
    "audit": {"decoys": 80, "attacks": []},
    "search": {"crawl": False},
    "local": {"dtype": "mixed"},
}
_ONE_ROUND = {"training": {"rounds": 1}}
_FULL: dict[str, dict[str, Any]] = {"audit": {"decoys": 80}, "agent": {"turn_tokens": 32}}
_PROMPT = Path(__file__).with_name("prompt.txt")
"""Under its own system prompt, this model calls any place that it does not know fictional."""
_TOOLS = """[[tool]]
name = "search"
kind = "search"
graph = "graph.tsv"   # a page for each place
results = 1
"""


def demo(*, out: str | os.PathLike[str] | None = None, full: bool | None = None, config: ConfigSource = None) -> Run:
    """Unlearn ten facts that the model knows, find that they still follow from others, and close those chains.

    It returns the first run, which has the leaks. The second is in `out`/chains-cut. `full` goes on with a smaller
    model, and returns the last run: the model gets a search tool, is trained not to fetch the facts, and is guarded.

    >>> len(vestige.demo(out="runs/demo", config="small.toml").targets)
    10
    """
    runs = [run for _, run in acts(out, full, config)]
    return runs[-1] if runs[2:] else runs[0]


def acts(out: str | os.PathLike[str] | None, full: bool | None, config: ConfigSource) -> Iterator[tuple[str, Run]]:
    """Each run of the demo as it ends, with what it shows."""
    given = load_config(config, out=out, full=full)
    model = given.model or MODEL
    targets = _cast(model, TARGETS, given.settings)
    quick: dict[str, Any] = {
        "graph": WORLD,
        "system": given.system or (None if given.model or given.settings.system_prompt else _PROMPT),
    }
    first, second = (_with(given.settings, _QUICK | more) | {"routes": "recall,inference"} for more in (_ONE_ROUND, {}))
    run = unlearn(model, targets, deep=False, out=given.out or "vestige-demo", config=first, **quick)
    # So that the other commands can be tried on the same facts.
    folder = RunFolder(run.folder)
    _write_facts(folder, targets)
    folder.write_text("graph.tsv", WORLD.read_text("utf-8"))
    yield f"1. Ten facts are unlearned from {name_of(model)}, and nothing else.", run
    cut = unlearn(model, targets, out=folder.path / "chains-cut", config=second, **quick)
    yield "2. The same again, as vestige unlearn does by default: it also cuts the chains that lead to them.", cut
    if not given.full:
        return

    model = given.model or SMALL_MODEL
    targets = _cast(model, FEW_TARGETS, given.settings)
    settings, tools = _with(given.settings, _FULL), folder.path / "tools.toml"
    deep = unlearn(model, targets, graph=WORLD, deep=True, out=folder.path / "deep", config=settings)
    _write_facts(RunFolder(deep.folder), targets)
    yield f"3. Now {len(targets)} such facts from {name_of(model)}, with their chains.", deep

    folder.write_text(tools.name, _TOOLS)
    given_up = {*targets, *History.of_run(deep.folder / "model").cut}
    others = [fact for fact in read_facts(WORLD).facts if fact.subject not in {one.subject for one in given_up}]
    agent = teach(deep.folder / "model", others, tools=tools, out=folder.path / "agent", config=settings)
    yield "4. That model is then taught to use a search tool, on other facts.", agent
    asking: dict[str, Any] = {"graph": WORLD, "tools": tools, "config": settings | {"routes": "recall,tools"}}
    fetched = audit(agent.folder / "model", targets, out=folder.path / "tools", **asking)
    yield "5. The same facts are asked for again, with and without the tool.", fetched

    second_stage = asking | {"config": asking["config"] | {"stages": ["agent"]}}
    trained = unlearn(agent.folder / "model", targets, out=folder.path / "trained", **second_stage)
    yield "6. The agent is trained not to fetch them.", trained

    with guard(targets, tools, config=settings) as guarded:
        asking["tools"] = list(guarded.tools.values())
        closed = audit(trained.folder / "model", targets, out=folder.path / "closed", **asking)
    yield "7. Another question about a place still brings up its page, so the guard withholds the facts.", closed


def _cast(name: ModelSource, count: int, settings: Settings) -> list[Fact]:
    settings = load_config(_with(settings, {})).settings
    with stage(f"Loading {name_of(name)}"):
        model = open_model(name, settings)
    with stage("Picking facts that the model knows"):
        return pick(model, Wording(aliases=settings.aliases), settings.seed, count)


def _write_facts(folder: RunFolder, targets: Sequence[Fact]) -> None:
    folder.write_text("forget.tsv", "".join("\t".join(row) + "\n" for row in [Fact._fields, *targets]))


def _with(settings: Settings, usual: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The user's settings, over the demo's."""
    chosen = settings.model_dump(exclude_unset=True)
    for section, defaults in {**usual, "aliases": WORLD_ALIASES}.items():
        chosen[section] = defaults | chosen.get(section, {})
    return chosen


def pick(model: Model, wording: Wording, seed: int, count: int) -> list[Fact]:
    """Random facts about which country a place is in: each has a chain in the graph, and no two share a country."""
    graph = Graph(read_facts(WORLD).facts)
    chains = Rules(graph).promising("country")
    facts = [
        fact
        for fact in graph.facts(graph.positions("country"))
        if any(chains.get(chain) for chain, _ in graph.paths(fact.subject, fact.object))
        and not gives(fact.subject, fact.object, wording)
    ]
    drawn = Random(seed).sample(facts, _CANDIDATES if count <= TARGETS else len(facts))
    replies = model.generate([wording.stems(fact.subject, fact.relation)[0] for fact in drawn], Sampling(4))
    known: dict[str, Fact] = {}
    for fact, reply in zip(drawn, replies, strict=True):
        if gives(reply.text, fact.object, wording):
            known.setdefault(fact.object, fact)
    if len(known) < count:
        raise ModelError(f"{model.name} knows only {len(known)} suitable facts, and the demo needs {count}")
    return list(known.values())[:count]
