"""Which routes and attacks an audit runs, and each route's status for a target."""

from collections.abc import Sequence
from dataclasses import dataclass

from vestige.audit.attack import Attack, Case, choose_attacks
from vestige.audit.context import Audit
from vestige.audit.findings import Findings
from vestige.audit.verdict import route_status
from vestige.data.facts import Fact
from vestige.errors import InputError
from vestige.reasoning.statements import Stated
from vestige.runs.config import Config
from vestige.runs.reasons import NO_POWER, Code
from vestige.runs.records import ROUTES, RouteResult


@dataclass(frozen=True)
class Selection:
    """The routes and attacks that the user asked for."""

    named: list[str] | None
    """The routes of `--routes`. One that is named and cannot run is inconclusive, and not merely skipped."""
    attacks: list[Attack]

    @classmethod
    def of(cls, given: Config) -> "Selection":
        named = named_routes(given.routes)
        return cls(named, [attack for attack in choose_attacks(given.settings) if attack.route in (named or ROUTES)])

    @property
    def routes(self) -> list[str]:
        return list(self.named or ROUTES)

    def runnable(self, audit: Audit) -> list[Attack]:
        return [attack for attack in self.attacks if not any(map(audit.lacks, attack.needs)) and attack.is_installed]

    def statuses(
        self, case: Case, findings: Findings, audit: Audit, is_earlier: bool = False
    ) -> dict[str, RouteResult]:
        """A leak counts even on a route whose own attacks could not run."""
        statuses, clearing = {}, {attack.name for attack in self.attacks if attack.clears}
        passed, counted, doubts = findings.passed(case), findings.counted(case), findings.doubts(case)
        for route in ROUTES:
            trials = {name: trial for name, trial in counted.items() if trial.route == route}
            found = route_status(trials, passed, findings.powerless, clearing, doubts) if trials else None
            gap = self._gap(route, case, audit, is_earlier)
            is_idle = found is not None and (found.status == "clear" or found.code in NO_POWER)
            if found is None or (gap is not None and gap.code == Code.MISSING_INPUT and is_idle):
                found = gap or RouteResult(status="skipped", code=Code.MISSING_INPUT, reason="the config turns it off")
                if found.code == Code.MISSING_INPUT and self.named:
                    found = found.model_copy(update={"status": "inconclusive"})
            statuses[route] = found
        return statuses

    def _gap(self, route: str, case: Case, audit: Audit, is_earlier: bool) -> RouteResult | None:
        """Why the attacks that always run with a route did not."""
        own = [attack for attack in self.attacks if attack.route == route and attack.clears and not attack.optional]
        if route not in self.routes:
            code, reason = Code.LEFT_OUT, "left out by --routes"
        elif own and not any(type(case.fact) in attack.takes for attack in own):
            code, reason = Code.NOT_APPLICABLE, f"it does not apply to a {case.fact.kind}"
        elif route == "inference" and type(case.fact) is not Fact and not audit.stated.get(case.fact, Stated([])).facts:
            code, reason = Code.NOT_APPLICABLE, f"no fact was read from the {case.fact.kind}"
        elif is_earlier and not any(attack.on_earlier for attack in own):
            code, reason = Code.NOT_APPLICABLE, "it applies to the audited model"
        elif lacking := next(filter(None, (audit.lacks(need) for attack in own for need in attack.needs)), None):
            code, reason = Code.MISSING_INPUT, lacking
        else:
            return None
        return RouteResult(status="skipped", code=code, reason=reason)


def named_routes(routes: str | Sequence[str] | None) -> list[str] | None:
    if routes is None:
        return None
    names = {str(name).strip() for name in (routes.split(",") if isinstance(routes, str) else routes)} - {""}
    if not names or not names <= set(ROUTES):
        wrong = ", ".join(sorted(names - set(ROUTES))) or "nothing"
        raise InputError(f"routes: choose from {', '.join(ROUTES)}, not {wrong}")
    return [route for route in ROUTES if route in names]
