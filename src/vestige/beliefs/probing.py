"""What `vestige probe` does: calibrates a probe on a model, and reads its belief in each of the user's facts."""

from dataclasses import dataclass

from vestige.beliefs.calibration import check_probe
from vestige.beliefs.calibrator import Calibrator
from vestige.data.facts import Fact, FactFile
from vestige.data.graph import Graph
from vestige.data.loading import load_world
from vestige.data.names import relation_words
from vestige.data.targets import Vocabulary, make_targets
from vestige.errors import InputError
from vestige.models.session import describe
from vestige.models.sources import ModelSource, open_model
from vestige.runs.config import make_wording
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord
from vestige.runs.settings import Settings
from vestige.runs.summary import ModelReport, ProbeReport

_WARNINGS_SHOWN = 5


class ProbedFact(FactRecord):
    """A fact as the user wrote it, with the model's belief in it."""

    p_true: float | None
    believed: bool | None
    """None, like `p_true`, where the model gave no answer."""
    entropy: float | None
    missing: str | None


@dataclass(frozen=True)
class ProbeResult:
    """The model's belief in each fact, and how well the probe did on held-out facts."""

    facts: list[ProbedFact]
    probe: ProbeReport
    model: ModelReport


def probe_facts(source: ModelSource, file: FactFile, graph: FactFile | None, settings: Settings) -> ProbeResult:
    if text := next((fact for fact in file.facts if type(fact) is not Fact), None):
        raise InputError(f"{file.path}: a probe asks about facts, and this holds a {text.kind}. Use vestige audit.")
    vocabulary = Vocabulary(graph.facts) if graph else None
    calibrator = _calibrator(file, graph, vocabulary, settings)
    model = open_model(source, settings)
    calibration = calibrator.calibrate([model])
    with stage("Probing"):
        check = check_probe(model, calibration, settings.probe.min_auc)
        beliefs = calibration.probe.ask(model, list(map(vocabulary.respell, file.facts)) if vocabulary else file.facts)
    if check.problem:
        log.warning("%s", check.problem)
    rows = [
        ProbedFact.of(
            fact,
            p_true=belief.p_true,
            believed=None if belief.missing else belief.believed,
            entropy=belief.entropy,
            missing=belief.missing,
        )
        for fact, belief in zip(file.facts, beliefs, strict=True)
    ]
    return ProbeResult(rows, calibrator.probe_report(calibration, check), describe(model))


def _calibrator(
    file: FactFile, graph: FactFile | None, vocabulary: Vocabulary | None, settings: Settings
) -> Calibrator:
    """The user's facts are kept out of calibration, as far as that leaves half of the graph to calibrate on."""
    reference = graph or load_world()
    listed = set(reference.facts)
    spared = set([fact for fact in file.facts if fact in listed][max(1, len(listed) // 2) :])
    asked = FactFile(file.path, [fact for fact in file.facts if fact not in spared] or file.facts)
    facts = [target.fact for target in make_targets(asked, vocabulary)]
    rest = None
    if vocabulary:
        rest = Graph(vocabulary.numbered, without=facts)
        for fact in [fact for fact in facts if not vocabulary.knows(fact)][:_WARNINGS_SHOWN]:
            log.warning("%s", vocabulary.complaint(fact))
    calibrator = Calibrator(rest, facts, (), make_wording(settings, reference), settings, log.warning)
    used = set(map(relation_words, [*(fact.relation for fact in facts), *calibrator.background.relations]))
    for name in settings.relations:
        if relation_words(name) not in used:
            log.warning("relations.%s in the config matches no relation", name)
    return calibrator
