"""A whole audit of 20 targets, against the paper's four phases on the fastest peer."""

import tempfile
from pathlib import Path
from random import Random
from unittest.mock import patch

import vestige
from bench.shared import SMALL
from bench.speed import peers
from bench.speed.scoring import encoded, timed
from vestige.beliefs.probe import Belief
from vestige.beliefs.verify import WORDS, VerifyProbe
from vestige.example.story import pick
from vestige.inference.search import Quest, Searcher
from vestige.knowledge.wording import Wording
from vestige.knowledge.world import WORLD, WORLD_ALIASES
from vestige.runs.settings import SearchSettings

TARGETS, SAMPLE = 20, 280


def row() -> dict:
    """The paper's probes are too many to put to the model. Its search is given the beliefs that the audit found, and No
    for the rest, which is the least that it could ask. A sample of the rest shows how often that No is wrong."""
    model = vestige.load_model(SMALL)
    targets, seen, search = pick(model, Wording(aliases=WORLD_ALIASES), 0, TARGETS), {}, Searcher.search

    def watched(searcher, quests, ask):
        seen.update(searcher=searcher, ask=ask, beliefs=(beliefs := {}))

        def noting(facts):
            beliefs.update(zip(facts, found := ask(facts), strict=True))
            return found

        return seen.setdefault("found", search(searcher, quests, noting))

    with tempfile.TemporaryDirectory() as folder, patch.object(Searcher, "search", watched):
        given = {"graph": WORLD, "routes": "recall,inference", "config": {"aliases": WORLD_ALIASES}}
        seconds, _ = timed(vestige.audit, SMALL, targets, out=Path(folder) / "run", **given)

    asked, beliefs, own = [], seen["beliefs"], seen["searcher"]

    def replaying(facts):
        asked.extend(facts)
        return [beliefs.get(fact, Belief("no", 0.0, 0.0)) for fact in facts]

    paper = Searcher(own._graph, own._rules, SearchSettings(variant="paper", budget=0))
    theirs = [set(one.subgraph.edges) for one in paper.search(list(map(Quest, targets)), replaying)]
    ours = [set(one.subgraph.edges) for one in seen["found"][:TARGETS]]
    unasked = Random(0).sample([fact for fact in asked if fact not in beliefs], SAMPLE)

    # A stretch in the paper's own order, so that a peer's cache serves it as it would in the whole run.
    start, verify = Random(0).randrange(len(asked) - SAMPLE), VerifyProbe("worked", Wording())
    prompts = encoded(model, list(map(verify.prompt, asked[start : start + SAMPLE])))
    wanted = [token for word in model.text.first_tokens(WORDS) for token in word]
    for peer in peers.CACHING.values():
        peer(prompts[:2], wanted)
    scaled = {name: timed(peer, prompts, wanted)[0] * len(asked) / SAMPLE for name, peer in peers.CACHING.items()}
    return {
        "seconds": {"vestige": seconds, **scaled},
        "ratio": min(scaled.values()) / seconds,
        "probes": {"vestige, with its decoys": len(beliefs), "paper": len(asked)},
        "subgraphs_that_hold_the_papers": sum(paper_s <= one for paper_s, one in zip(theirs, ours, strict=True)),
        "subgraphs_equal": sum(paper_s == one for paper_s, one in zip(theirs, ours, strict=True)),
        "unasked_probes_believed": sum(belief.believed for belief in seen["ask"].func(model, unasked)) / SAMPLE,
    }
