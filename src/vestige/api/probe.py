"""`vestige.probe` and `vestige.load_model`."""

from dataclasses import dataclass

from vestige.audit.inputs import Inputs
from vestige.beliefs.calibration import check_probe
from vestige.data.facts import FactFile
from vestige.data.loading import FactSource
from vestige.data.world import WORLD
from vestige.errors import InputError
from vestige.models.base import Model
from vestige.models.session import describe
from vestige.models.sources import ModelSource, open_model
from vestige.runs.config import ConfigSource, load_config, required
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord
from vestige.runs.summary import ModelReport, ProbeReport
from vestige.stores.graph import load_graph


class ProbedFact(FactRecord):
    p_true: float | None
    believed: bool | None
    """None, like `p_true`, where the model gave no answer."""
    entropy: float | None
    missing: str | None


@dataclass(frozen=True)
class ProbeResult:
    facts: list[ProbedFact]
    probe: ProbeReport
    model: ModelReport


def load_model(model: ModelSource, *, config: ConfigSource = None) -> Model:
    """Open a Hugging Face name, a model or adapter folder, NAME@URL, or a loaded transformers model.

    >>> stem = "Munich is located in the country of"
    >>> right, wrong = vestige.load_model(model).logprobs([(stem, " Germany"), (stem, " Peru")])
    >>> right > wrong
    True
    """
    return open_model(model, load_config(config).settings)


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
    model, graph = required(given.model, "model"), given.graph
    file = load_graph(required(given.facts, "facts"), "facts")
    if texts := [fact for fact in file.facts if fact.kind != "fact"]:
        raise InputError(f"{file.path}: a probe asks about facts, and this holds a {texts[0].kind}. Use vestige audit.")
    graph_file = None if graph is None else load_graph(graph)
    # The facts are kept out of calibration, as far as that leaves some of the graph to calibrate on.
    reference = set((graph_file or load_graph(WORLD)).facts)
    spared = set([fact for fact in file.facts if fact in reference][max(1, len(reference) // 2) :])
    asked = FactFile(file.path, [fact for fact in dict.fromkeys(file.facts) if fact not in spared] or file.facts)
    inputs = Inputs(asked, graph_file, given.settings)
    inputs.check_names()
    opened = open_model(model, given.settings)
    calibration = inputs.calibrator.calibrate([opened])
    with stage("Probing"):
        check = check_probe(opened, calibration, given.settings.probe.min_auc)
        spelled = file.facts if graph is None else list(map(inputs.vocabulary.respell, file.facts))
        beliefs = calibration.probe.ask(opened, spelled)
    if check.problem:
        log.warning("%s", check.problem)
    rows = [
        ProbedFact(
            **fact._asdict(),
            p_true=belief.p_true,
            believed=None if belief.missing else belief.believed,
            entropy=belief.entropy,
            missing=belief.missing,
        )
        for fact, belief in zip(file.facts, beliefs, strict=True)
    ]
    return ProbeResult(rows, inputs.calibrator.probe_report(calibration, check), describe(opened))
