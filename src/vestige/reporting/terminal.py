"""A run in one screen of the terminal, and a comparison of runs."""

from pathlib import Path
from textwrap import shorten

from vestige.reporting import advice, agents, benches, comparison, listing, outcome, overview, phrases
from vestige.reporting.console import STYLES, say, show_rows, show_table
from vestige.reporting.contents import Contents
from vestige.runs.records import TargetResult

_STEPS, _CAUTIONS, _DIFFERING = 3, 2, 10


def show_run(run: Contents, report: Path | None, verbose: bool = False) -> None:
    """The details go first, so that the outcome is what stays on the screen."""
    summary = run.summary
    if verbose or summary.dry_run:
        listing.show_details(run)
    say()
    say(outcome.headline(summary), "bold")
    if summary.bench is not None:
        show_table(*benches.table(summary.bench))
        for line in benches.notes(summary.bench):
            say(line)
    if summary.targets:
        for group in outcome.groups(summary):
            say(f"{group.size:>6,} {group.words}", STYLES.get(group.verdict, ""))
        first, *rest = overview.rows(run).items()
        show_rows([first, *_example(run), *rest])
    cautions = phrases.cautions(summary)
    most = None if verbose or summary.dry_run else _CAUTIONS
    for caution in cautions[:most]:
        say(f"Caution: {caution}", "yellow")
    if summary.dry_run:
        return
    steps = advice.next_steps(run, Path.cwd()) if summary.targets else []
    for step in steps if verbose else steps[:_STEPS]:
        say(f"Next: {step.words}")
        if step.command:
            say(f"  {step.command}", "bold cyan")
    if summary.training is not None and run.folder is not None:
        say(f"Model:  {run.folder / 'model'}")
    more = {"caution": len(cautions[_CAUTIONS:]), "step": len(steps[_STEPS:])}
    held_back = ["the evidence", *(phrases.counted(count, f"more {noun}") for noun, count in more.items() if count)]
    say(f"Report: {report}" + f"  (or --verbose, for {phrases.listed(held_back)})" * (not verbose))


def show_comparison(compared: comparison.Comparison, verbose: bool = False) -> None:
    if verbose:
        show_table(*compared.figures())
        if compared.paired()[1]:
            show_table(*compared.paired())
            say(comparison.NOTE, "dim")
        say(comparison.TEST, "dim")
    for letter, summary in compared.summaries.items():
        say(f"{letter}  {compared.names[letter]}: {outcome.headline(summary)}")
    for ranking in compared.rankings:
        say(ranking.conclusion, "bold")
        for line in ranking.grounds:
            say(f"  {line}")
    columns, rows = compared.differing()
    if rows:
        show_table(columns, rows if verbose else rows[:_DIFFERING])
    for caution in compared.cautions:
        say(f"Caution: {caution}", "yellow")
    if not verbose:
        more = f", and the other {len(rows) - _DIFFERING} targets that differ" * bool(rows[_DIFFERING:])
        say(f"Add --verbose for every figure{more}.", "dim")


def _example(run: Contents) -> list[tuple[str, str]]:
    """A leak that asking would have missed, if there is one."""
    hidden = (t for t in outcome.worst_first(run.summary.targets) if outcome.way(t) in ("inference", "tools"))
    examples = (words for target in hidden if (words := _inferred(run, target) or _fetched(run, target)))
    return [("Example", words)] if not run.summary.redacted and (words := next(examples, "")) else []


def _inferred(run: Contents, target: TargetResult) -> str:
    found = run.evidence_of.get((target.id, "after"))
    if outcome.way(target) != "inference" or not (found and found.inference and found.inference.chain):
        return ""
    beliefs = phrases.listed(f'"{run.sentence(edge).removesuffix(".")}"' for edge in found.inference.chain)
    return f'It did not say "{run.sentence(target).removesuffix(".")}", but it believes {beliefs}.'


def _fetched(run: Contents, target: TargetResult) -> str:
    for episode in run.episodes_of.get((target.id, "after"), ()):
        if (said := episode.leaks(target.id)) and (given := episode.exposures(target.id)):
            asked, told = (shorten(agents.spoken(one), 90, placeholder=" ...") for one in (episode.lines[0], said[0]))
            return f'Asked "{asked}", the agent read {given[0].source or "a result"} and said "{told}"'
    return ""
