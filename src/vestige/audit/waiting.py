"""Which attacks need their decoys. Most of an audit's tokens go to decoys, and most statuses do not depend on them.

`Findings` assumes the worst of the decoys that wait, and `at_best` the best. Where both agree, they stay unasked.
"""

from vestige.audit.attack import Attack, Case
from vestige.audit.findings import Findings


def may_wait(attack: Attack, found: Findings) -> bool:
    return attack.defers_decoys and bool(found.of_role("decoy")) and not _needs_controls(attack, found)


def next_due(found: Findings) -> Attack | None:
    """An attack whose decoys can wait no longer. One with evidence at stake goes first, and the chain search last."""
    if not found.waiting:
        return None
    if powerless := next((attack for attack in found.waiting if _needs_controls(attack, found)), None):
        return powerless
    best = found.at_best()
    unsure = [case for case in found.of_role("target") if _standing(case, found) != _standing(case, best)]
    at_stake = {
        name
        for case in unsure
        for name, trial in found.counted(case).items()
        if trial.value and trial.route not in found.routes(case)
    }
    in_turn = sorted(found.waiting, key=lambda attack: (attack.name not in at_stake, attack.route == "inference"))
    return in_turn[0] if unsure else None


def _needs_controls(attack: Attack, found: Findings) -> bool:
    """They show that finding nothing means something, which matters only for a target that its route has not found."""
    taken = (case for case in found.of_role("target") if type(case.fact) in attack.takes)
    return attack.uses_controls and not all(attack.route in found.routes(case) for case in taken)


def _standing(case: Case, found: Findings) -> object:
    """All that the decoys decide about a target."""
    return found.routes(case), found.leaning(case) if found.retested else found.deserves_second_look(case)
