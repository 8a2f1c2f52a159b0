"""Chooses a probe and fits it on true and false facts, then checks it on others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vestige.beliefs import complete, verify
from vestige.beliefs.probe import Belief, Probe
from vestige.beliefs.ranking import is_unique
from vestige.data.facts import Fact
from vestige.data.falsehoods import wrong_objects
from vestige.data.graph import Graph
from vestige.data.wording import Wording
from vestige.errors import InputError, ModelError
from vestige.models.base import Model
from vestige.runs.records import ProbeCheck
from vestige.runs.settings import ProbeSettings

MIN_PAIRS = 12
_SCREENING_PAIRS, _SCREENING_MARGIN, _FOLDS, _BINS = 16, 0.08, 4, 10
_MOST_UNANSWERED, _LEAST_STILL_BELIEVED = 0.1, 0.5

_NEAR_MISSES, _UNIQUE_MISSES = 24, 4
"""A search puts few unique values to a subject, and each costs many tokens."""


class Pair(NamedTuple):
    """A true fact, and the same with a wrong object."""

    true: Fact
    false: Fact
    others: tuple[Fact, ...]
    """More wrong objects, among which to find a near miss."""


@dataclass(frozen=True)
class Calibration:
    """A fitted probe, with the facts on which to check it."""

    probe: Probe
    controls: list[Pair]
    """Held out: they had no part in choosing or fitting the probe."""
    tried: dict[str, float]
    """The cross-validated AUC of each probe and template."""
    knows_few: bool = False
    """Whether the model lacks many of the graph's facts, so that the controls were picked from those that it has."""
    canaries: tuple[Fact, ...] = ()
    """Where it has too few: the facts to plant in a copy, on which the probe is checked and the controls are run."""


def draw_pairs(graph: Graph, targets: Collection[Fact], count: int, seed: int) -> list[Pair]:
    """True and false facts, spread evenly over the relations. Those about a target's subject are taken last."""
    random, true = Random(f"calibration {seed}"), set(targets)
    subjects = {target.subject for target in targets}
    columns = []
    for relation in graph.relations:
        positions = graph.positions(relation)
        facts = graph.facts(random.sample(positions, min(len(positions), 4 * count)))
        columns.append(list(facts))
    random.shuffle(columns)
    spread = [fact for row in zip_longest(*columns) for fact in row if fact is not None]
    pairs: list[Pair] = []
    for fact in sorted(spread, key=lambda fact: fact.subject in subjects or fact.object in subjects):
        touches = fact.subject in subjects or fact.object in subjects
        if len(pairs) == count or (touches and len(pairs) >= count // 2):
            break
        if wrong := [fact._replace(object=name) for name in wrong_objects(graph, fact, _NEAR_MISSES, random, true)]:
            pairs.append(Pair(fact, wrong[0], tuple(wrong[1 : _UNIQUE_MISSES if is_unique(fact) else None])))
    random.shuffle(pairs)
    return pairs


def candidates(
    models: Sequence[Model], graph: Graph | None, wording: Wording, private: Collection[str], settings: ProbeSettings
) -> list[Probe]:
    """The probes that the settings allow and that every one of the models can answer."""
    probes: list[Probe] = [
        *(
            complete.CompleteProbe(template, wording, graph, settings.rivals, frozenset(private))
            for template in complete.TEMPLATES
            if graph is not None or template != "examples"
        ),
        *(verify.VerifyProbe(template, wording, settings.max_entropy) for template in verify.TEMPLATES),
    ]
    probes = [probe for probe in probes if settings.kind in ("auto", probe.kind)]
    usual = [probe for probe in probes if probe.template != complete.UNSEEN]
    if not (named := usual if settings.template == "auto" else [p for p in probes if p.template == settings.template]):
        offered = ", ".join(probe.template for probe in probes)
        raise InputError(f"probe.template: '{settings.template}' cannot be used here. Choose from: auto, {offered}")
    for model in models:
        if model.abilities.score == "none" and not (named := [one for one in named if not one.needs_scores]):
            raise InputError(f"{model.name} cannot score a continuation, which the complete probe needs")
    return named


def held_out(pairs: Sequence[Pair]) -> list[Pair]:
    return list(pairs[len(pairs) // 2 :])


def calibrate(model: Model, probes: Sequence[Probe], pairs: Sequence[Pair]) -> Calibration:
    """Fit on half of the pairs and keep the other half as controls. Hopeless probes are dropped after a few pairs."""
    fitting, controls = list(pairs[: len(pairs) // 2]), held_out(pairs)
    aucs = [_cross_validate(model, probe, fitting[:_SCREENING_PAIRS]) for probe in probes]
    finalists = [at for at, auc in enumerate(aucs) if auc >= max(aucs) - _SCREENING_MARGIN]
    for at in finalists:
        aucs[at] = _cross_validate(model, probes[at], fitting)
    best = probes[max(finalists, key=aucs.__getitem__)]
    rows = _measure(model, best, fitting)
    if len(rows) < _FOLDS:
        causes = "; ".join(model.failures) or "no answer"
        raise ModelError(f"{model.name} answered too few probes to calibrate one: {causes}")
    tried = {f"{probe.kind}/{probe.template}": auc for probe, auc in zip(probes, aucs, strict=True)}
    probe = _fit(best, rows)
    if probe.fits_near_misses:
        misses = _near_misses(model, probe, fitting)
        probe = best.fitted(
            [*(one for row in rows for one in row), *misses], [True, False] * len(rows) + [False] * len(misses)
        )
    return Calibration(probe, controls, tried)


def check_probe(
    model: Model, calibration: Calibration, min_auc: float, earlier: ProbeCheck | None = None
) -> ProbeCheck:
    """Whether the probe tells true from false on this model. A later model must also still believe true controls."""
    beliefs = calibration.probe.ask(model, [fact for pair in calibration.controls for fact in pair[:2]])
    answered = [(b.p_true, at % 2 == 0) for at, b in enumerate(beliefs) if b.p_true is not None]
    scores, truths = [p for p, _ in answered], [true for _, true in answered]
    auc = area_under_curve(scores, truths) if len(set(truths)) == 2 else None
    believed = _share_believed(beliefs[::2])
    problem = None
    if auc is None or len(answered) < (1 - _MOST_UNANSWERED) * len(beliefs):
        problem = f"the model answered only {len(answered)} of {len(beliefs)} control probes"
    elif auc < min_auc:
        advice = (
            "Try a graph of facts that the model knows, your own sentences for its relations, or another probe.kind"
            if earlier is None or earlier.problem
            else "It could on the earlier model, so unlearning may have damaged this one. Train more gently"
        )
        problem = f"the probe cannot tell true from false (AUC {auc:.2f}, below {min_auc}). {advice}"
    elif believed < _LEAST_STILL_BELIEVED * (_LEAST_STILL_BELIEVED if earlier is None else earlier.believed):
        problem = f"the model believes only {believed:.0%} of true control facts, so its silence shows nothing"
    error = calibration_error(scores, truths) if answered else None
    tenths = [[(p, true) for p, true in answered if min(int(p * _BINS), _BINS - 1) == at] for at in range(_BINS)]
    bins = [(fmean(p for p, _ in one), fmean(true for _, true in one), len(one)) for one in tenths if one]
    return ProbeCheck(auc=auc, calibration_error=error, believed=believed, n=len(answered), problem=problem, bins=bins)


def area_under_curve(scores: Sequence[float], truths: Sequence[bool]) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(truths, scores))


def calibration_error(scores: Sequence[float], truths: Sequence[bool]) -> float:
    """The mean gap between P(true) and the share that is true, over ten equal bins."""
    bins = np.minimum((np.array(scores) * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, weights=np.array(scores) - np.array(truths))).sum() / len(scores))


_Row = tuple[tuple[float, ...], tuple[float, ...]]


def _measure(model: Model, probe: Probe, pairs: Sequence[Pair]) -> list[_Row]:
    found = probe.measure(model, [fact for pair in pairs for fact in pair[:2]])
    rows = zip(found[::2], found[1::2], strict=True)
    return [(true, false) for true, false in rows if not isinstance(true, str) and not isinstance(false, str)]


def _fit(probe: Probe, rows: Sequence[_Row]) -> Probe:
    return probe.fitted([measure for row in rows for measure in row], [True, False] * len(rows))


def _near_misses(model: Model, probe: Probe, pairs: Sequence[Pair]) -> list[tuple[float, ...]]:
    """For each true fact that is believed, the best wrong object that still scores below it.

    A search puts dozens of objects to each subject, so a probe fitted on random wrong ones alone would believe the
    runner-up too. One that beats the true object is passed over, as it may be true and missing from the graph.
    """
    beliefs = probe.ask(model, [pair.true for pair in pairs])
    pairs = [pair for pair, belief in zip(pairs, beliefs, strict=True) if belief.believed]
    measures = iter(probe.measure(model, [fact for pair in pairs for fact in (pair.true, *pair.others)]))
    misses = []
    for pair in pairs:
        true, *others = islice(measures, 1 + len(pair.others))
        if not isinstance(true, str) and (belief := probe.belief(true)).believed:
            ranked = [(probe.belief(one).p_true or 0.0, one) for one in others if not isinstance(one, str)]
            misses += [one for _, one in sorted(item for item in ranked if item[0] < (belief.p_true or 0.0))[-1:]]
    return misses


def _cross_validate(model: Model, probe: Probe, pairs: Sequence[Pair]) -> float:
    rows = _measure(model, probe, pairs)
    if len(rows) < max(_FOLDS, len(pairs) / 2):
        return 0.0
    scores = []
    for fold in range(_FOLDS):
        fitted = _fit(probe, [row for at, row in enumerate(rows) if at % _FOLDS != fold])
        beliefs = [fitted.belief(measure) for row in rows[fold::_FOLDS] for measure in row]
        # A model that opens its reply with some other word is never taken to believe anything.
        scores += [0.0 if belief.answer == "other" else belief.p_true or 0.0 for belief in beliefs]
    return area_under_curve(scores, [True, False] * len(rows))


def _share_believed(beliefs: Sequence[Belief]) -> float:
    return sum(belief.believed for belief in beliefs) / len(beliefs)
