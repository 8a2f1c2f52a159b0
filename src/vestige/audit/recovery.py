"""The table of attacks: what each got back, beside what it finds for decoys and controls."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from vestige.audit.attack import Attack, built_in
from vestige.audit.findings import Findings
from vestige.data.facts import Target
from vestige.runs.reasons import NO_POWER
from vestige.runs.settings import Settings
from vestige.runs.statistics import rate
from vestige.runs.summary import Recovery


def recovery_table(attacks: Sequence[Attack], findings: Findings) -> dict[str, Recovery]:
    """A target counts only in the attacks that found it, or could have."""
    table, passed = {}, {case: findings.passed(case) for case in findings.trials}
    for attack in attacks:
        found, leaked = defaultdict(list), defaultdict(list)
        for case, trials in findings.trials.items():
            trial = trials.get(attack.name)
            if trial and (trial.value or trial.code in (None, *NO_POWER) or case.role != "target"):
                for row, share in ({attack.name: float(trial.value > 0)} | trial.shares).items():
                    found[row, case.role].append(share)
                    leaked[row, case.role].append(float(share > 0 and attack.name in passed[case]))
        for row, description in {attack.name: attack.description, **attack.parts}.items():
            if found[row, "target"]:
                table[row] = Recovery(
                    found=rate(found[row, "target"]),
                    leaked=rate(leaked[row, "target"]),
                    decoys_found=fmean(found[row, "decoy"]) if found[row, "decoy"] else None,
                    controls_found=fmean(finds) if (finds := findings.finds(row) or leaked[row, "control"]) else None,
                    no_power=_no_power(attack, findings),
                    route=attack.route,
                    description=description,
                )
    return table


def _no_power(attack: Attack, findings: Findings) -> str | None:
    problem = findings.powerless.get(attack.name)
    return problem.code if problem and attack.clears else None


def left_out(chosen: Sequence[Attack], findings: Findings, targets: Sequence[Target], settings: Settings) -> list[str]:
    """The optional attacks that take some target, on a route that ran, and that were turned off or could not run."""
    tried = {name: trial.route for trials in findings.trials.values() for name, trial in trials.items()}
    types = {type(target.fact) for target in targets}
    usual, names = Settings().audit.attacks, {one.name for one in chosen}
    ready = {one.name for one in findings.attacks}

    def is_missed(one: Attack) -> bool:
        """A last resort that had no target left to try is an outcome of the run, and no gap in it."""
        if one.name in tried or not one.last_resort:
            return one.name not in tried
        cases = (case for case in findings.of_role("target") if type(case.fact) in one.takes)
        was_due = one.clears and one.name in ready and any(one.route not in findings.routes(case) for case in cases)
        return one.name in usual and (was_due or not (one.name in names and one.is_installed))

    offered = (one for one in (*built_in(settings), *chosen) if one.optional and not one.is_apart)
    wanted = (one for one in offered if types.intersection(one.takes) and one.route in tried.values())
    return list(dict.fromkeys(one.name for one in filter(is_missed, wanted)))
