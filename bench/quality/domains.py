"""Well-known facts in four domains, each with a chain beside it. Those in data/domains.tsv are model-written."""

from bench.shared import ROOT
from vestige.data.facts import Fact
from vestige.data.loading import load_world

RELATIONS = {
    "people": ("birthplace", "country", "nationality"),
    "organisations": ("head_office", "country", "home_country"),
    "works": ("author", "native_language", "original_language"),
}
"""The first link, the second link, and what the two imply."""


def domains() -> tuple[list[Fact], dict[str, list[Fact]]]:
    """The graph, and each domain's facts that follow from others."""
    graph = list(load_world().facts)
    with_chain = {fact.subject for fact in graph if fact.relation in ("region", "city")}
    implied = {"places": [fact for fact in graph if fact.relation == "country" and fact.subject in with_chain]}
    for line in (ROOT / "bench" / "data" / "domains.tsv").read_text().splitlines():
        name, subject, middle, end = line.split("\t")
        first, second, both = RELATIONS[name]
        implied.setdefault(name, []).append(Fact(subject, both, end))
        graph += [Fact(subject, first, middle), Fact(middle, second, end), implied[name][-1]]
    return list(dict.fromkeys(graph)), implied
