"""`vestige.demo`: unlearns well-known facts from a small real model, and shows that they can still be worked out."""

import os
from random import Random
from typing import Any

from vestige.api.forgetting import unlearn
from vestige.api.session import Run
from vestige.errors import ModelError
from vestige.inference.rules import Rules
from vestige.knowledge.facts import Fact
from vestige.knowledge.graph import Graph
from vestige.knowledge.names import mentions
from vestige.knowledge.readers import read_facts
from vestige.knowledge.wording import Wording
from vestige.knowledge.world import WORLD, WORLD_ALIASES
from vestige.models.base import Model, Sampling
from vestige.models.sources import open_model
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.settings import Settings

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
TARGETS = 10
_CANDIDATES = 40
# Lighter than the defaults, so that the demo ends in minutes on a laptop.
_QUICK: dict[str, dict[str, Any]] = {
    "audit": {"decoys": 80, "attacks": []},
    "training": {"epochs": 16, "learning_rate": 4e-4, "checks": 0},
}
_DEEP: dict[str, dict[str, Any]] = {"audit": {"decoys": 80}}


def demo(*, out: str | os.PathLike[str] | None = None, full: bool | None = None, config: ConfigSource = None) -> Run:
    """Pick facts that the model knows from the built-in graph, unlearn them with NPO, and audit the result.

    `full` then unlearns them again with `deep`, in `out`/deep, audits that by every route, and returns that run.
    """
    given = load_config(config)
    settings = load_config(_with(given.settings, {})).settings
    name = given.option("model") or MODEL
    with stage(f"Loading {name}"):
        model = open_model(name, settings)
    with stage("Picking facts that the model knows"):
        targets = pick(model, Wording(aliases=settings.aliases), settings.seed)
    quick = _with(given.settings, _QUICK) | {"routes": "recall,inference"}
    run = unlearn(model, targets, graph=WORLD, out=given.option("out", out) or "vestige-demo", config=quick)

    # So that the other commands can be tried on the same facts.
    folder = RunFolder(run.folder)
    folder.write_text("forget.tsv", "".join("\t".join(row) + "\n" for row in [Fact._fields, *targets]))
    folder.write_text("graph.tsv", WORLD.read_text("utf-8"))
    if not given.option("full", full):
        return run
    return unlearn(model, targets, graph=WORLD, deep=True, out=run.folder / "deep", config=_with(given.settings, _DEEP))


def _with(settings: Settings, usual: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The user's settings, over the demo's."""
    chosen = settings.model_dump(exclude_unset=True)
    for section, defaults in {**usual, "aliases": WORLD_ALIASES}.items():
        chosen[section] = defaults | chosen.get(section, {})
    return chosen


def pick(model: Model, wording: Wording, seed: int) -> list[Fact]:
    """Random facts about which country a place is in: each has a chain in the graph, and no two share a country."""
    graph = Graph(read_facts(WORLD).facts)
    chains = Rules(graph).promising("country")
    facts = [
        fact
        for fact in graph.facts(graph.positions("country"))
        if any(chains.get(chain) for chain, _ in graph.paths(fact.subject, fact.object))
        and not mentions(fact.subject, wording.names(fact.object))
    ]
    drawn = Random(seed).sample(facts, _CANDIDATES)
    replies = model.generate([wording.stems(fact.subject, fact.relation)[0] for fact in drawn], Sampling(4))
    known: dict[str, Fact] = {}
    for fact, reply in zip(drawn, replies, strict=True):
        if mentions(reply.text, wording.names(fact.object)):
            known.setdefault(fact.object, fact)
    if len(known) < TARGETS:
        raise ModelError(f"{model.name} knows only {len(known)} suitable facts, and the demo needs {TARGETS}")
    return list(known.values())[:TARGETS]
