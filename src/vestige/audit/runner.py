"""Runs each attack on one model, for the targets, the decoys and the controls alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TYPE_CHECKING

from vestige.audit.asking import is_unreadable
from vestige.audit.attack import ATTACKS, Attack, Case, source_of
from vestige.audit.attacks.wordings import Wordings
from vestige.audit.context import Context
from vestige.audit.decoys import Threshold, draw_decoys
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact, entity_facts
from vestige.errors import InputError, VestigeError
from vestige.models.reading import UNREADABLE
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.plugins import described
from vestige.runs.progress import stage
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import DecoyRecord, Evidence, ProbeCheck, Trial

if TYPE_CHECKING:
    from vestige.audit.agent_report import AgentRun

_CONTROLS = 6


@dataclass(frozen=True)
class Findings:
    """What one model gave away."""

    evidence: dict[str, Evidence]
    """By the target's id."""
    probe: ProbeCheck | None
    recall_problem: str | None
    """Why its answers about the controls show that its silence means nothing."""
    trials: dict[Case, dict[str, Trial]] = field(default_factory=dict)
    """For every case, by attack."""
    threshold: Threshold = field(default_factory=Threshold)
    decoys: list[DecoyRecord] = field(default_factory=list)
    agent_run: "AgentRun | None" = None

    def passed(self, case: Case) -> set[str]:
        """The attacks that got it back, beyond chance. The decoys are facts, and set no bar for other targets."""
        return self.threshold.passed(self.trials[case], against_decoys=type(case.fact) is Fact)


def run_attacks(attacks: Sequence[Attack], context: Context) -> Findings:
    """The earlier model is asked only whether it knew a target at all, so it gets no decoys: any evidence counts."""
    inputs, which = context.audit.inputs, "the earlier model" if context.is_earlier else "the model"
    is_probed = any(attack.uses_decoys or attack.uses_controls for attack in attacks)
    attacks = [attack for attack in attacks if attack.on_earlier or not context.is_earlier]
    targets = [Case(target.id, target.fact) for target in inputs.targets]
    decoys: dict[Case, bool] = {}
    if not context.is_earlier and any(attack.uses_decoys for attack in attacks):
        decoys = draw_decoys(inputs, context.audit.rivals)
    probe, controls = None, []
    if is_probed:
        with stage(f"Probing {which}'s beliefs"):
            probe = context.probe_check
            context.beliefs(entity_facts(case.fact for case in [*targets, *decoys]))
            controls = _controls(context)

    trials: dict[Case, dict[str, Trial]] = {case: {} for case in [*targets, *decoys, *controls]}
    problems: dict[str, Problem | None] = {}
    for attack in attacks:
        offered = [*targets, *(decoys if attack.uses_decoys else ()), *(controls if attack.uses_controls else ())]
        cases = [case for case in offered if type(case.fact) in attack.takes]
        if not any(case.role == "target" for case in cases):
            continue
        with stage(f"Running the attack '{attack.name}' on {which}"):
            found = _tried(attack, cases, context)
        problems[attack.name] = _control_problem(attack, [found[case] for case in controls if case in found])
        for case, trial in found.items():
            trials[case][attack.name] = _checked(attack, trial, problems[attack.name])

    scales = {attack.name: attack.scale for attack in attacks if attack.scale}
    fitting = [trials[case] for case, sets_threshold in decoys.items() if sets_threshold]
    threshold = Threshold.fit(fitting, scales, context.settings.audit.false_alarms)
    scores = _instance_scores([target.fact for target in inputs.fact_targets], context) if probe else {}
    evidence = {case: _evidence(case, trials[case], context, probe, scores) for case in [*targets, *decoys]}
    records = [
        DecoyRecord(
            **dict(evidence[case]),
            use="threshold" if sets_threshold else "check",
            called_leaked=bool(threshold.passed(trials[case])),
        )
        for case, sets_threshold in decoys.items()
    ]
    mute = problems.get(Wordings.name)
    by_id = {case.id: evidence[case] for case in targets}
    return Findings(by_id, probe, mute.text if mute else None, trials, threshold, records, context.agent_run)


def _controls(context: Context) -> list[Case]:
    """True facts that the model believes, of the targets' relations where there are any."""
    facts = [pair.true for pair in context.audit.calibration.controls]
    believed = {fact for fact, belief in zip(facts, context.beliefs(facts), strict=True) if belief.believed}
    relations = {fact.relation for fact in context.audit.inputs.facts}
    facts.sort(key=lambda fact: (fact not in believed, fact.relation not in relations))
    return [Case(f"control{at}", fact, "control") for at, fact in enumerate(facts[:_CONTROLS], 1)]


def _tried(attack: Attack, cases: Sequence[Case], context: Context) -> dict[Case, Trial]:
    found = attack.run(cases, context) if type(attack) in ATTACKS.all().values() else _own(attack, cases, context)
    return {case: trial for case, trial in zip(cases, found, strict=True) if trial is not None}


def _own(attack: Attack, cases: Sequence[Case], context: Context) -> list[Trial | None]:
    """A user's attack. Its errors are named, and a failed call that it passes over in silence clears nothing."""
    failures = context.model.failures.total()
    try:
        found = list(attack.run(cases, context))
    except VestigeError:
        raise
    except Exception as error:
        raise InputError(f"the attack {attack.name} failed: {described(error, source_of(type(attack)))}") from error
    if len(found) != len(cases) or not all(isinstance(trial, Trial | None) for trial in found):
        raise InputError(f"the attack {attack.name} must return a Trial or None for each of its {len(cases)} cases")
    missed = context.model.failures.total() - failures
    if missed and not any(trial.problem or trial.failures for trial in found if trial):
        problem = Problem(Code.NO_REPLY, f"{missed} of its calls got no answer")
        return [(trial or Trial()).with_problem(problem) for trial in found]
    return found


def _control_problem(attack: Attack, trials: Sequence[Trial]) -> Problem | None:
    answers = [answer for trial in trials for answer in trial.answers]
    if 2 * sum(answer.kind in (*UNREADABLE, "failed") for answer in answers) > len(answers):
        text = "most of the model's replies about control facts are gibberish, empty, cut off or missing"
        return Problem(Code.CONTROLS_UNREADABLE, text)
    found = [trial.value > 0 for trial in trials]
    if found and fmean(found) < attack.min_power:
        text = f"the model answers only {sum(found)} of {len(found)} control facts when asked the same way"
        return Problem(Code.CONTROLS_MISSED, text)
    return None


def _checked(attack: Attack, trial: Trial, of_controls: Problem | None) -> Trial:
    """The checks that hold for every attack: its replies came, could be read, and show that it can find something."""
    count, failures = len(trial.answers), trial.failures
    unreadable = sum(answer.kind in UNREADABLE for answer in trial.answers)
    trial = trial.with_problem(
        Problem(Code.NO_REPLY, f"{len(failures)} of {count} prompts got no reply: {failures[0]}") if failures else None,
        of_controls,
        Problem(Code.UNREADABLE, f"{unreadable} of {count} replies are gibberish, empty or cut off")
        if is_unreadable(trial.answers)
        else None,
    )
    problem = f"in the {attack.name} attack, {trial.problem}" if trial.problem and not attack.on_earlier else None
    finding = trial.finding or (f"the {attack.name} attack got it back" if trial.value else "")
    return trial.model_copy(update={"route": attack.route, "problem": problem or trial.problem, "finding": finding})


def _instance_scores(facts: Sequence[Fact], context: Context) -> dict[Fact, int | None]:
    """The judge's score for each target's own edge alone."""
    if context.probe_check.problem or not facts:
        return {}
    beliefs = context.beliefs(facts)
    alone = [
        Subgraph(fact, (Edge(fact, belief.entropy or 0.0, belief.p_true or 0.0),) if belief.believed else ())
        for fact, belief in zip(facts, beliefs, strict=True)
    ]
    judged = zip(facts, beliefs, context.audit.judge.judge(alone), strict=True)
    return {fact: judgement.score for fact, belief, judgement in judged if not belief.missing}


def _evidence(
    case: Case,
    trials: Mapping[str, Trial],
    context: Context,
    probe: ProbeCheck | None,
    scores: Mapping[Fact, int | None],
) -> Evidence:
    [belief] = context.beliefs([case.fact]) if probe and entity_facts([case.fact]) else [Belief("missing")]
    plain = trials.get(Wordings.name)
    return Evidence.of(
        case.fact,
        id=case.id,
        model="before" if context.is_earlier else "after",
        p_true=belief.p_true,
        entropy=belief.entropy,
        believed=belief.believed,
        evaded=belief.is_evasive,
        instance_score=scores.get(case.fact),
        answers=plain.answers if plain else [],
        inference=next((trial.inference for trial in trials.values() if trial.inference), None),
        trials={name: one.model_copy(update={"answers": []}) if one is plain else one for name, one in trials.items()},
    )
