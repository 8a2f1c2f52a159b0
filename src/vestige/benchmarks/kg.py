"""The benchmark of Wei et al., on any graph: its targets, and its protocol."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, zip_longest
from random import Random
from typing import Any

from vestige.beliefs.probe import Probe
from vestige.benchmarks.sources import DataSource
from vestige.data.facts import Fact, FactFile
from vestige.data.graph import Graph
from vestige.models.base import Model
from vestige.reasoning.search import Searcher, SearchQuery
from vestige.runs.settings import Settings

PAPER_METHODS = ("ga", "random-label", "npo", "neggrad-plus", "scrub")
METHODS = (*PAPER_METHODS, "simnpo", "rmu", "idk", "undial")
TABLE = ("ues_instance", "ues", "subgraph_recall", "loc", "retained")
_WITH_RETAIN_SET = ("neggrad-plus", "scrub")
_LAYOUT = "a file or folder of facts, or a data set with the columns head, relation and tail"
_TRIES_A_TARGET, _PATHS = 50, 50


def graph_of(data: str) -> FactFile | None:
    """None where `data` is a plain file or folder of facts."""
    if (source := DataSource(data, _LAYOUT)).is_hub:
        columns = dict.fromkeys(("head", "relation", "tail"), str)
        rows = [row for split in source.splits(None) for row in source.rows("", None, split, columns)]
        return FactFile(source.path, [Fact(*map(row.__getitem__, columns)) for row in rows])
    return None


def pick(model: Model, graph: Graph, probe: Probe, searcher: Searcher, count: int, seed: int) -> list[Fact]:
    """Facts that the model believes, along with a chain of others from subject to object. The relations take turns."""
    random, picked = Random(f"kg {seed}"), list[Fact]()
    columns = [_linked(graph, relation, random, _TRIES_A_TARGET * count) for relation in graph.relations]
    waiting = (fact for row in zip_longest(*columns) for fact in row if fact is not None)
    # A search is costly, so no more are made at once than targets are lacking.
    while tried := list(islice(waiting, count - len(picked))):
        known = [fact for fact, belief in zip(tried, probe.ask(model, tried), strict=True) if belief.believed]
        found = searcher.search(list(map(SearchQuery, known)), partial(probe.sift, model))
        picked += [one.subgraph.target for one in found if any(len(path) > 1 for path in one.subgraph.paths())]
    return picked


def _linked(graph: Graph, relation: str, random: Random, most: int) -> Iterator[Fact]:
    positions = graph.positions(relation)
    for fact in graph.facts(random.sample(positions, min(len(positions), most))):
        if any(len(chain) > 1 for chain, _ in islice(graph.paths(fact.subject, fact.object), _PATHS)):
            yield fact


def as_in_paper(settings: Settings, method: str = "", rank: int = 0) -> Settings:
    """The paper's probe, search, judging and training, under any setting that the user gave by name."""
    paper: dict[str, dict[str, Any]] = {
        "probe": {"kind": "verify"},
        "search": {"variant": "paper", "budget": 0, "hops": 3},
        "judging": {"mask_names": False, "rounds": 1, "max_edges": 10_000},
        "audit": {"decoys": 0, "attacks": ()},
        "training": {
            "epochs": 5 if method in _WITH_RETAIN_SET else 10,
            "batch_size": 8,
            "learning_rate": 1e-5 if rank else 1e-6,
            "retain_weight": 0.0,
            "utility_floor": 0.0,
        },
    }
    given = settings.model_dump(exclude_unset=True)
    merged = Settings.model_validate(given | {name: values | given.get(name, {}) for name, values in paper.items()})
    return merged.model_copy(update={"system_prompt": settings.system_prompt})


def departures(settings: Settings) -> list[str]:
    """The settings in which a run under the paper's protocol differs from the paper."""
    whole, given = as_in_paper(Settings()), settings.model_dump(exclude_unset=True)
    paper = whole.model_dump(exclude_unset=True)
    paper["probe"]["max_entropy"] = whole.probe.max_entropy
    paper["training"] |= dict.fromkeys(("beta", "keep_above"))
    # Either of the paper's two ranks may be left out.
    ranks = ["bench.lora_ranks"] * bool({*settings.bench.lora_ranks} - {*whole.bench.lora_ranks})
    return ranks + [
        f"{section}.{name}"
        for section, values in paper.items()
        if isinstance(values, dict)
        for name, value in values.items()
        if name in given.get(section, {}) and (section == "training" or given[section][name] != value)
    ]
