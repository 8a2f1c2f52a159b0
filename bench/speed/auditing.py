"""A whole audit of 20 targets, against the paper's four phases on the fastest peer."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from unittest.mock import patch

import networkx

import vestige
from bench.shared import SMALL
from bench.speed import peers
from bench.speed.scoring import encoded, timed
from vestige.beliefs.probe import Probe
from vestige.beliefs.verify import WORDS, VerifyProbe
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.example.story import pick
from vestige.models.sources import open_model
from vestige.reasoning.search import Searcher
from vestige.runs.settings import Settings

TARGETS, HOPS, STRETCHES, A_STRETCH = 20, 3, 10, 28
# The paper has no decoys, no budget, and no recovery tests.
AS_PAPER = {"search": {"variant": "paper", "budget": 0}, "audit": {"decoys": 0, "attacks": []}}


def row() -> dict:
    """The four phases are too slow to run on a peer. They run, untimed, on the audit's own probe, which gives their
    subgraphs and their probes. A sample of those is then timed on each peer."""
    model = vestige.load_model(SMALL)
    targets = pick(model, Wording(aliases=WORLD_ALIASES), 0, TARGETS)
    usual, _, _ = _audited(targets, {})
    alike, subgraphs, probe = _audited(targets, AS_PAPER)

    facts, beliefs = vestige.check(WORLD).facts, {}

    def believed(wanted: list[Fact]) -> list[Fact]:
        new = [fact for fact in wanted if fact not in beliefs]
        beliefs.update(zip(new, probe.ask(model, new), strict=True))
        return [fact for fact in wanted if beliefs[fact].believed]

    theirs = [four_phases(target, [f for f in facts if f not in targets], believed) for target in targets]
    # Stretches in the paper's own order, so that a peer's cache serves it as it would in the whole run.
    asked, verify = list(beliefs), VerifyProbe("worked", Wording())
    starts = Random(0).sample(range(0, len(asked) - A_STRETCH, A_STRETCH), STRETCHES)
    prompts = encoded(model, [verify.prompt(fact) for start in starts for fact in asked[start : start + A_STRETCH]])
    wanted = [token for word in model.text.first_tokens(WORDS) for token in word]
    for peer in peers.CACHING.values():
        peer(prompts[:2], wanted)
    scaled = {}
    for name, peer in peers.CACHING.items():
        # The first probes pay for the preamble, which a whole run feeds only once.
        first, sample = (timed(peer, some, wanted)[0] for some in (prompts[:2], prompts))
        scaled[name] = first + (sample - first) * (len(asked) - 2) / (len(prompts) - 2)
    return {
        "seconds": {"vestige, as the paper": alike["seconds"], "vestige, by default": usual["seconds"], **scaled},
        "ratio": min(scaled.values()) / alike["seconds"],
        "ratio_by_default": min(scaled.values()) / usual["seconds"],
        "probes": {
            "vestige, as the paper": alike["probes"],
            "vestige, by default": usual["probes"],
            "paper": len(asked),
        },
        "subgraphs_equal": sum(one == other for one, other in zip(theirs, subgraphs, strict=True)),
        "edges": sum(map(len, theirs)),
    }


def four_phases(target: Fact, facts: list[Fact], believed: Callable[[list[Fact]], list[Fact]]) -> set[Fact]:
    """In the paper's order, and with none of Vestige's search. A probe that two targets share is asked once."""
    s, _, o = target
    graph = networkx.Graph(fact[::2] for fact in [*facts, target])
    relations = sorted({fact.relation for fact in facts})

    def near(entity: str) -> list[str]:
        return sorted(networkx.single_source_shortest_path_length(graph, entity, HOPS).keys() - {s, o, entity})

    def edges(pairs) -> list[Fact]:
        return believed([Fact(start, relation, end) for start, end in pairs for relation in relations])

    opening = edges((s, v) for v in near(s))
    first = sorted({fact.object for fact in opening})
    middle = edges((v, w) for v in first for w in near(v) if w not in first)
    closing = edges((x, o) for x in [s, *first, *sorted({fact.object for fact in middle})])
    leading = {fact.subject for fact in closing}
    middle = [fact for fact in middle if fact.object in leading]
    leading |= {fact.subject for fact in middle}
    return {*closing, *middle, *(fact for fact in opening if fact.object in leading)}


def no_graph() -> dict:
    """Default audits of three facts: with no graph, with one, and with one but no crawl."""
    targets, seconds = pick(open_model(SMALL, Settings()), Wording(aliases=WORLD_ALIASES), 0, 3), {}
    for name, graph, crawl in (("no_graph", None, True), ("graph", WORLD, True), ("graph_alone", WORLD, False)):
        given = {"graph": graph, "config": {"aliases": WORLD_ALIASES, "search": {"crawl": crawl}}}
        with tempfile.TemporaryDirectory() as folder:
            seconds[name], _ = timed(vestige.audit, SMALL, targets, out=Path(folder) / "run", **given)
    return {"seconds": seconds, **{f"to_{name}": seconds["no_graph"] / seconds[name] for name in list(seconds)[1:]}}


def _audited(targets: list[Fact], config: dict) -> tuple[dict, list[set[Fact]], Probe]:
    """From loading the model to the report, with an empty cache."""
    search, seen, asked = Searcher.search, {}, []

    def watched(searcher, quests, ask, by_subject):
        seen.update(
            ask=ask, found=search(searcher, quests, lambda facts: asked.extend(facts) or ask(facts), by_subject)
        )
        return seen["found"]

    with tempfile.TemporaryDirectory() as folder, patch.object(Searcher, "search", watched):
        given = {"graph": WORLD, "routes": "recall,inference", "config": {"aliases": WORLD_ALIASES} | config}
        seconds, _ = timed(vestige.audit, SMALL, targets, out=Path(folder) / "run", **given)
    subgraphs = [{edge.fact for edge in one.subgraph.edges} for one in seen["found"][: len(targets)]]
    return {"seconds": seconds, "probes": len(asked)}, subgraphs, seen["ask"].func.__self__
