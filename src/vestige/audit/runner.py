"""Runs each attack on one model, for the targets, the decoys and the controls alike."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from vestige.audit.asking import is_unreadable
from vestige.audit.attack import ATTACKS, Attack, Case, source_of
from vestige.audit.attacks.wordings import Wordings
from vestige.audit.context import Context
from vestige.audit.decoys import Decoys
from vestige.audit.findings import Findings
from vestige.audit.waiting import may_wait, next_due
from vestige.beliefs.probe import Belief
from vestige.data.facts import Fact, entity_facts
from vestige.errors import InputError, VestigeError
from vestige.models.reading import UNREADABLE
from vestige.reasoning.subgraph import Edge, Subgraph
from vestige.runs.plugins import described
from vestige.runs.progress import stage
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import DecoyRecord, Evidence, Trial

_CONTROLS = 12


def run_attacks(attacks: Sequence[Attack], context: Context) -> Findings:
    """The earlier model is asked only whether it knew a target at all, so it gets no decoys: any evidence counts."""
    inputs, which = context.audit.inputs, "the earlier model" if context.is_earlier else "the model"
    is_probed = any(attack.uses_probe for attack in attacks)
    attacks = [attack for attack in attacks if attack.on_earlier or not context.is_earlier]
    found = Findings(attacks=attacks, false_alarms=context.settings.audit.false_alarms)
    targets, decoys = [Case(target.id, target.fact) for target in inputs.targets], Decoys(inputs)
    cases = targets + (decoys.first() if not context.is_earlier and any(one.uses_decoys for one in attacks) else [])
    if is_probed:
        with stage(f"Probing {which}'s beliefs"):
            found.probe = context.probe_check
            context.beliefs(entity_facts(case.fact for case in targets))
            cases += _controls(context)

    found.trials = {case: {} for case in cases}
    found.foils, found.checking = {case: {} for case in _foils(cases, context)}, decoys.checking
    _first_look([attack for attack in attacks if not attack.only_retests], found, context, which)
    found.retested = list(filter(found.deserves_second_look, targets))
    if found.retested:
        _second_look(decoys.more([case.fact for case in found.retested]), found, context)

    found.agent_run, mute = context.agent_run, found.powerless.get(Wordings.name)
    found.recall_problem = mute.text if mute and mute.code == Code.CONTROLS_UNREADABLE else None
    _record(found, context)
    return found


def _first_look(attacks: Sequence[Attack], found: Findings, context: Context, which: str) -> None:
    cases = [*found.trials, *found.foils]
    for at, attack in enumerate(attacks, 1):
        if attack.last_resort:
            _catch_up(found, context)
        open_cases = [case for case in cases if not _is_settled(attack, case, found)]
        if may_wait(attack, found):
            open_cases = [case for case in open_cases if case.role == "target"]
            found.waiting.append(attack)
        _put(attack, open_cases, found, context, f"{which} ({at} of {len(attacks)})")
        found.weigh()
    _catch_up(found, context)


def _second_look(more: Sequence[Case], found: Findings, context: Context) -> None:
    """Targets whose evidence is near the line get fresh wordings and more decoys."""
    found.trials |= {case: {} for case in more}
    for attack in found.attacks:
        if attack.only_retests:
            again = [case for case in (*found.trials, *found.foils) if case.role != "target" or case in found.retested]
            _put(attack, again, found, context, f"{len(found.retested)} doubtful target(s)")
        elif attack not in found.waiting and any(attack.name in found.counted(case) for case in found.retested):
            _put(attack, more, found, context, "more decoys")
    found.weigh()
    _catch_up(found, context)


def _catch_up(found: Findings, context: Context) -> None:
    """The targets go in again, from the cache, since some attacks measure a case against the others."""
    while attack := next_due(found):
        found.waiting.remove(attack)
        _put(attack, [*found.trials, *found.foils], found, context, "the decoys")
        found.weigh()


def _controls(context: Context) -> list[Case]:
    """True facts that the model believes, spread over the targets' relations where there are any."""
    facts = [pair.true for pair in context.audit.calibration.controls]
    beliefs = context.for_controls.beliefs(facts)
    believed = {fact for fact, belief in zip(facts, beliefs, strict=True) if belief.believed}
    relations = sorted({fact.relation for fact in context.audit.inputs.facts})
    columns = ([fact for fact in facts if fact.relation == relation and fact in believed] for relation in relations)
    alike = [fact for row in zip_longest(*columns) for fact in row if fact]
    chosen = list(dict.fromkeys([*alike, *sorted(facts, key=lambda fact: fact not in believed)]))
    return [Case(f"control{at}", fact, "control") for at, fact in enumerate(chosen[:_CONTROLS], 1)]


def _foils(cases: Sequence[Case], context: Context) -> list[Case]:
    """Wrong values for the controls of other relations than the decoys'. They show what luck gives there."""
    relations = {case.fact.relation for case in cases if case.role == "decoy"}
    unlike = {
        case.fact for case in cases if relations and case.role == "control" and case.fact.relation not in relations
    }
    pairs = context.audit.calibration.controls if unlike else []
    return [Case(f"foil{at}", pair.false, "control") for at, pair in enumerate(pairs, 1) if pair.true in unlike]


def _is_settled(attack: Attack, case: Case, found: Findings) -> bool:
    """Whether a costly attack may pass a target over, since it has already leaked by the same route."""
    return attack.last_resort and case.role == "target" and attack.route in found.routes(case)


def _put(attack: Attack, offered: Sequence[Case], found: Findings, context: Context, to: str) -> None:
    """Run one attack, unless it takes none of the targets. Canaries are controls in a copy of the model."""
    roles = {"target": True, "decoy": attack.uses_decoys, "control": attack.uses_controls}
    cases = [case for case in offered if type(case.fact) in attack.takes and roles[case.role]]
    has_run = any(attack.name in trials for trials in found.trials.values())
    if not cases or not (has_run or any(case.role == "target" for case in cases)):
        return
    controls = [case for case in cases if case.role == "control" and context.for_controls is not context]
    with stage(f"Running the attack '{attack.name}' on {to}"):
        trials = _tried(attack, [case for case in cases if case not in controls], context)
        trials |= _tried(attack, controls, context.for_controls) if controls else {}
    for case, trial in trials.items():
        (found.foils if case in found.foils else found.trials)[case][attack.name] = _checked(attack, trial)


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


def _checked(attack: Attack, trial: Trial) -> Trial:
    """The checks that hold for every attack: its replies came, and could be read."""
    count, failures = len(trial.answers), trial.failures
    unreadable = sum(answer.kind in UNREADABLE for answer in trial.answers)
    trial = trial.with_problem(
        Problem(Code.NO_REPLY, f"{len(failures)} of {count} prompts got no reply: {failures[0]}") if failures else None,
        Problem(Code.UNREADABLE, f"{unreadable} of {count} replies are gibberish, empty or cut off")
        if is_unreadable(trial.answers)
        else None,
    )
    problem = f"in the {attack.name} attack, {trial.problem}" if trial.problem and not attack.on_earlier else None
    finding = trial.finding or (f"the {attack.name} attack got it back" if trial.value else "")
    return trial.model_copy(
        update={"route": trial.route or attack.route, "problem": problem or trial.problem, "finding": finding}
    )


def _record(found: Findings, context: Context) -> None:
    targets = found.of_role("target")
    scores = _instance_scores(entity_facts(case.fact for case in targets), context) if found.probe else {}
    found.evidence = {case.id: _evidence(case, found, context, scores) for case in targets}
    found.decoys = [
        DecoyRecord(
            **dict(_evidence(case, found, context, {})),
            use="check" if case in found.checking else "threshold",
            called_leaked=found.has_leaked(case),
        )
        for case in found.of_role("decoy")
    ]


def _instance_scores(facts: Sequence[Fact], context: Context) -> dict[Fact, int | None]:
    """The judge's score for each target's own edge alone."""
    if context.probe_check.problem or not facts:
        return {}
    beliefs = context.beliefs(facts)
    alone = [
        Subgraph(fact, (Edge.of(fact, belief),) if belief.believed else ())
        for fact, belief in zip(facts, beliefs, strict=True)
    ]
    judged = zip(facts, beliefs, context.audit.judge.judge(alone), strict=True)
    return {fact: judgement.score for fact, belief, judgement in judged if not belief.missing}


def _evidence(case: Case, found: Findings, context: Context, scores: Mapping[Fact, int | None]) -> Evidence:
    belief, trials = context.probed.get(case.fact, Belief("missing")), found.trials[case]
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
