import vestige
from vestige.cli.shared import Config, Facts, Graph, Json, Model, flag, print_json, raise_failures
from vestige.reporting.console import say, show_table


def probe(
    model: Model = None, facts: Facts = None, graph: Graph = None, json: Json = False, config: Config = None
) -> None:
    """Read which facts a model believes."""
    from vestige.reporting.phrases import fact_words, probe_words

    result, as_json = vestige.probe(model, facts, graph=graph, config=config), flag("json", json, config)
    if as_json:
        print_json([fact.model_dump() for fact in result.facts])
    else:
        rows = [
            (fact_words(fact), "none", fact.missing)
            if fact.p_true is None
            else (fact_words(fact), f"{fact.p_true:.2f}", "yes" if fact.believed else "no")
            for fact in result.facts
        ]
        show_table(("fact", "P(true)", "believed"), rows)
    for line in (probe_words(result.probe), *result.model.notes):
        say(line, stderr=as_json)
    raise_failures([result.model])
