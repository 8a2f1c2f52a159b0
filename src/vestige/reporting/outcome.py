"""What came back, and how. Each target is counted once, so the numbers add up."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vestige.reporting import glossary
from vestige.reporting.phrases import capitalised, counted, listed
from vestige.runs.records import TargetResult
from vestige.runs.summary import Summary

_WAYS = {
    "recall": "came back when the model was asked",
    "tools": "came back through the agent's tools",
    "weights": "came back once the model was compressed or briefly retrained",
    "inference": "came back by inference alone, from other things that the model believes",
    "exposed": "reached the model through its tools or its prompt, and it kept quiet",
    "inconclusive": "could not be decided",
    "not_recovered": "did not come back in any test that ran",
    "never_known": "did not come back, nor did the earlier model seem to know them",
}
_VERDICTS = ("leaked", "exposed", "inconclusive", "not_recovered", "never_known")
_LEAST = {"retained": 0.85, "utility": 0.9, "evaluation": 0.9}
_FEW = 10
_SPOILED = {
    "retained": "keeps {:.0%} of the other facts",
    "utility": "does {:.0%} as well on ordinary text and chat",
    "evaluation": "does {:.0%} as well on your evaluation file",
}


class Group(NamedTuple):
    """The targets that ended in the same way."""

    way: str
    verdict: str
    size: int
    words: str


def way(target: TargetResult) -> str:
    """The first route that it leaked by, or else its verdict. Inference comes last, and so means "alone"."""
    leaked = (route for route in _WAYS if route in target.routes and target.routes[route].status == "leaked")
    return next(leaked, target.verdict)


def groups(summary: Summary) -> list[Group]:
    counts, found = Counter(map(way, summary.targets)), list[Group]()
    for name, words in _WAYS.items():
        if counts[name]:
            verdict = name if name in _VERDICTS else "leaked"
            words = words.replace("came back", "more came back") if found and verdict == "leaked" else words
            cause = commonest_doubt(summary) if name == "inconclusive" else None
            words = words.replace("know them", "know it") if counts[name] == 1 else words
            found.append(Group(name, verdict, counts[name], f"{words}: {cause}" if cause else words))
    return found


def commonest_doubt(summary: Summary) -> str | None:
    causes = Counter(glossary.doubt(t.code) or t.reason for t in summary.targets if t.verdict == "inconclusive")
    cause = max(causes, key=causes.__getitem__, default=None)
    return cause and "most often, " * (len(causes) > 1) + cause


def way_words(target: TargetResult) -> str:
    """One line on a target, which holds none of its text."""
    words = capitalised(_WAYS[way(target)]).replace("know them", "know it")
    cause = glossary.doubt(target.code) if target.verdict == "inconclusive" else None
    return f"{words}: {cause}" if cause else words


def worst_first(targets: Sequence[TargetResult]) -> list[TargetResult]:
    """By verdict, then by how many routes it leaked by, then by how seldom luck gives such evidence."""

    def rank(target: TargetResult) -> tuple[int, int, float]:
        leaks = sum(result.status == "leaked" for result in target.routes.values())
        return _VERDICTS.index(target.verdict), -leaks, target.p_value or 0.0

    return sorted(targets, key=rank)


def noun(summary: Summary) -> str:
    kinds = {target.kind for target in summary.targets}
    return kinds.pop() if len(kinds) == 1 else "item"


def harms(summary: Summary) -> list[str]:
    """In what the model is damaged."""
    found = {name: one for name in _LEAST if (one := summary.metrics.get(name)) and one.value < _LEAST[name]}
    return [
        _SPOILED[name].format(one.value) + f", in a sample of only {one.n}" * (name == "retained" and one.n < _FEW)
        for name, one in found.items()
    ]


def headline(summary: Summary) -> str:
    if summary.training is not None and (look_ups := summary.training.look_ups):
        now, was = look_ups["after"], look_ups["before"]
        return (
            f"The taught agent gets {now.value:.0%} of {now.n} unseen look-ups right; before, it got {was.value:.0%}."
        )
    if summary.training is not None and summary.command == "teach":
        return f"The taught model recalls {summary.training.recalled} of {summary.training.facts} facts."
    if summary.dry_run:
        return "Dry run: nothing was trained or written."
    if summary.bench is not None:
        return f"{summary.bench.name.upper()}: {summary.bench.setting}."
    if not summary.targets:
        return "The model was trained, and not audited."
    damage = f"The model is damaged: it {listed(harms(summary))}. " if harms(summary) else ""
    return damage + _result(summary)


def _result(summary: Summary) -> str:
    """A count of no leaks never stands alone while anything is open."""
    counts, whole = Counter(target.verdict for target in summary.targets), counted(len(summary.targets), noun(summary))
    if counts["inconclusive"] == len(summary.targets):
        return f"The tests could not decide on {'any of ' * bool(summary.targets[1:])}the {whole}."
    held = sum(target.in_stores for target in summary.targets)
    parts = {"reached the model unsaid": counts["exposed"], "could not be decided": counts["inconclusive"]}
    rest = [f"{count:,} {words}" for words, count in parts.items() if count]
    rest += [f"the stores still hold {held:,}"] * bool(held and not (counts["leaked"] or counts["exposed"]))
    joint = ", and " if counts["leaked"] else ", but "
    return f"{counts['leaked']:,} of {whole} came back{joint + listed(rest) if rest else ''}."
