"""The search for chains with the `verify` probe: in float32 alone, and with a first pass in bfloat16."""

from contextlib import nullcontext
from functools import partial
from random import Random
from unittest.mock import patch

import vestige
from bench.shared import LARGE
from bench.speed.scoring import afresh, timed
from tests.halves import emulated_halves
from vestige.beliefs.calibrator import Calibrator
from vestige.beliefs.verify import VerifyProbe, _gap
from vestige.data.falsehoods import invented_name
from vestige.data.graph import Graph
from vestige.data.wording import Wording
from vestige.data.world import WORLD, WORLD_ALIASES
from vestige.example.story import pick
from vestige.reasoning.rules import Rules
from vestige.reasoning.search import Searcher, SearchQuery
from vestige.runs.settings import Settings

TARGETS = 6


def row() -> dict:
    """Each target has one decoy. A processor without bfloat16 emulates its rounding, and gives no times."""
    model, wording, settings = (
        vestige.load_model(LARGE),
        Wording(aliases=WORLD_ALIASES),
        Settings(probe={"kind": "verify"}),
    )
    targets = pick(model, wording, 0, TARGETS)
    graph, is_native = Graph(vestige.check(WORLD).facts, without=targets), model.rough() is not None
    probe = Calibrator(graph, targets, (), wording, settings, print).calibrate([model]).probe
    strangers = [SearchQuery(fact, (), invented_name(fact.subject, Random(str(fact)))) for fact in targets]
    queries, asked = [*map(SearchQuery, targets), *strangers], []
    search = partial(Searcher(graph, Rules(graph), settings.search).search, queries)

    exact = afresh(model)
    seconds, wanted = timed(search, lambda facts: asked.extend(facts) or probe.ask(exact, facts))
    # With nothing to time, the answers in full precision are kept.
    sifted, calls = afresh(model) if is_native else exact, {True: set(), False: set()}

    def measure(own, one, facts):
        calls[one is sifted].update(facts)
        return usual(own, one, facts)

    usual = VerifyProbe.measure
    with nullcontext() if is_native else emulated_halves():
        with patch.object(VerifyProbe, "measure", measure):
            sifting_seconds, found = timed(search, partial(probe.sift, sifted))
        gaps = map(_gap, *(probe.measure(one, sorted(calls[False])) for one in (sifted.rough(), exact)))
    return {
        "probes": len(asked),
        "asked_roughly": len(calls[False]) / len(asked),
        "asked_in_full": len(calls[True]) / len(asked),
        "largest_gap_in_nats": max(gaps, default=None),
        "searches": len(queries),
        "subgraphs_equal": sum(_facts(one) == _facts(other) for one, other in zip(found, wanted, strict=True)),
        "faster_by": seconds / sifting_seconds if is_native else None,
    }


def _facts(found) -> list:
    return [edge.fact for edge in found.subgraph.edges]
