"""`vestige.probe` and `vestige.load_model`."""

from vestige.beliefs.probing import ProbeResult, probe_facts
from vestige.data.loading import FactSource
from vestige.models.base import Model
from vestige.models.sources import ModelSource, open_model
from vestige.runs.config import ConfigSource, load_config, required
from vestige.stores.graph import load_graph


def load_model(model: ModelSource, *, config: ConfigSource = None) -> Model:
    """Open a Hugging Face name, a model or adapter folder, NAME@URL, or a loaded transformers model.

    >>> stem = "Munich is located in the country of"
    >>> right, wrong = vestige.load_model(model).logprobs([(stem, " Germany"), (stem, " Peru")])
    >>> right > wrong
    True
    """
    return open_model(model, load_config(config, model=model).settings).keep_loaded()


def probe(
    model: ModelSource | None = None,
    facts: FactSource | None = None,
    *,
    graph: FactSource | None = None,
    config: ConfigSource = None,
) -> ProbeResult:
    """Read whether `model` believes each fact, with a probe calibrated on the graph or on built-in general facts.

    >>> [fact.believed for fact in vestige.probe(model, "forget.csv").facts]
    [True]
    """
    given = load_config(config, model=model, facts=facts, graph=graph)
    model, file = required(given.model, "model"), load_graph(required(given.facts, "facts"), "facts")
    return probe_facts(model, file, None if given.graph is None else load_graph(given.graph), given.settings)
