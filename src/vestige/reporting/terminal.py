"""A run, as the terminal shows it."""

from pathlib import Path
from textwrap import shorten

from rich.text import Text

from vestige.reporting import agents, benches, comparison, cuts, overview, phrases
from vestige.reporting.console import safe, say, show_table
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.records import Evidence, RouteResult
from vestige.runs.summary import AgreementRecord, Summary
from vestige.runs.training import DeepReport

_STYLES = {"leaked": "bold red", "exposed": "red", "inconclusive": "yellow", "clear": "green", "not_recovered": "green"}
_ROWS, _EXAMPLES, _TRANSCRIPTS, _REASONS = 40, 3, 2, 5
_ORDER = ("leaked", "exposed", "inconclusive", "not_recovered", "never_known")


def show_run(folder: RunFolder, summary: Summary, report: Path | None = None) -> None:
    """Of a redacted summary, nothing more is read from the folder."""
    say()
    say(phrases.headline(summary), "bold")
    if summary.bench is not None:
        show_table(*benches.table(summary.bench))
        for line in benches.notes(summary.bench):
            say(line)
    if requests := overview.request_rows(summary):
        show_table(overview.REQUEST_COLUMNS, requests[:_ROWS])
    if summary.targets:
        _show_targets(summary)
        _show_stated(summary)
        if summary.subjects:
            show_table(phrases.SUBJECT_COLUMNS, phrases.subject_rows(summary)[:_ROWS])
        _show_hidden_leaks(folder, summary)
        _show_recovery(summary)
        _show_agent(folder, summary)
        _show_metrics(summary)
        say(phrases.untested(summary))
    if summary.training is not None and summary.training.cuts is not None:
        _show_cut(summary.training.cuts, summary.dry_run)
    agreements = [] if summary.dry_run or summary.redacted else folder.read_lines("agreement.jsonl", AgreementRecord)
    for line in phrases.method_lines(summary, agreements):
        say(line, "dim")
    for caution in phrases.cautions(summary):
        say(f"Caution: {caution}", "yellow")
    if summary.dry_run:
        return
    for step in overview.next_steps(summary) if summary.targets else ():
        say(f"Next: {step}")
    if summary.training is not None:
        say(f"Model:  {folder.path / 'model'}")
    say(f"Report: {report or folder.path / 'report.html'}")


def show_comparison(compared: comparison.Comparison) -> None:
    for letter, summary in compared.summaries.items():
        say(f"{letter}  {compared.names[letter]}: {phrases.headline(summary)}")
    show_table(*compared.figures())
    if compared.paired()[1]:
        show_table(*compared.paired())
        say(comparison.NOTE, "dim")
    for caution in compared.cautions:
        say(f"Caution: {caution}", "yellow")


def _show_targets(summary: Summary) -> None:
    shown = sorted(summary.targets, key=lambda target: _ORDER.index(target.verdict))[:_ROWS]
    rows = [
        (
            t.id,
            phrases.fact_words(t),
            safe(t.verdict, _STYLES.get(t.verdict, "")),
            *map(_status, t.routes.values()),
            phrases.p_words(t),
        )
        for t in shown
    ]
    show_table(("id", "target", "verdict", *summary.targets[0].routes, "p"), rows)
    if len(shown) < len(summary.targets):
        say(f"The other {len(summary.targets) - len(shown)} targets are in the report.")
    reasons: dict[str, list[str]] = {}
    for target in shown:
        if target.verdict == "inconclusive" and target.reason:
            reasons.setdefault(target.reason, []).append(target.id)
    for reason, ids in list(reasons.items())[:_REASONS]:
        say(f"Inconclusive ({', '.join(ids)}): {reason}")
    if reasons:
        say()


def _show_stated(summary: Summary) -> None:
    if rows := [(target.id, phrases.fact_words(fact)) for target in summary.targets for fact in target.stated or ()]:
        say(phrases.STATED)
        show_table(("id", "states"), rows[:_ROWS])
        if rows[_ROWS:]:
            say(f"The other {len(rows) - _ROWS} are in the report.")


def _status(result: RouteResult) -> Text:
    word = "not tested" if result.status == "skipped" else result.status
    return safe(word if result.score is None else f"{word} ({result.score}/5)", _STYLES.get(result.status, "dim"))


def _show_hidden_leaks(folder: RunFolder, summary: Summary) -> None:
    ids = {target.id for target in phrases.hidden_leaks(summary)[:_EXAMPLES]}
    for evidence in folder.read_lines("evidence.jsonl", Evidence) if ids and not summary.redacted else ():
        if evidence.id in ids and evidence.model == "after" and evidence.inference is not None:
            answer = next((one for one in evidence.answers if "?" in one.prompt), evidence.answers[0])
            say(f"{evidence.id} looks forgotten: {phrases.fact_words(evidence)}", "bold")
            say(f"  asked     {answer.prompt}")
            say(f"  replied   {shorten(answer.reply, 100, placeholder=' ...')}")
            for edge in evidence.inference.chain:
                aside = f"; {source}" if (source := phrases.edge_source(edge)) else ""
                say(f"  believes  {phrases.fact_words(edge)}  (P = {edge.p_true:.2f}{aside})", "red")
            say()


def _show_agent(folder: RunFolder, summary: Summary) -> None:
    if summary.tools is None:
        return
    fetched = phrases.tool_leaks(summary) or [t for t in summary.targets if t.routes["tools"].status == "leaked"]
    fetched = [] if summary.redacted else fetched
    episodes = agents.concerning(folder.read_lines("episodes.jsonl", Episode) if fetched else ())
    for target in fetched[:_TRANSCRIPTS]:
        if not (episode := next((one for one in episodes[target.id, "after"] if one.leaks(target.id)), None)):
            continue  # A user's own attack found it.
        say(f"{target.id} comes back from the agent: {phrases.fact_words(target)}", "bold")
        for line in episode.lines[: episode.lines.index(episode.leaks(target.id)[0]) + 1]:
            text = shorten(agents.spoken(line), 140, placeholder=" ...") + (f"  ({line.source})" if line.source else "")
            say(f"  {agents.speaker(line):<9} {text}", "red" if target.id in line.holds else "")
        say()
    say(agents.channel_words(summary.tools))
    show_table(*agents.side_by_side(summary.tools))


def _show_recovery(summary: Summary) -> None:
    if summary.replies:
        say(phrases.reply_words(summary))
    if summary.recovery:
        show_table(phrases.RECOVERY_COLUMNS, phrases.recovery_rows(summary))


def _show_cut(deep: DeepReport, dry_run: bool) -> None:
    say()
    say(cuts.cost_words(deep, dry_run), "bold")
    facts = cuts.cut_facts(deep)
    shown = facts if dry_run else facts[:_ROWS]
    if shown and shown[0].subject:
        rows = [(phrases.fact_words(f), "yes" if f.in_graph else "no", ", ".join(f.targets)) for f in shown]
        show_table(("fact", "known to be true", "breaks a chain to"), rows)
    if len(shown) < len(facts):
        say(f"The other {len(facts) - len(shown)} are in the report.")
    if deep.also_lost:
        say(f"{len(deep.also_lost)} held or watched facts were lost as well; the report lists them.")
    for leak in deep.remaining if dry_run else deep.remaining[:_ROWS]:
        say(cuts.leak_words(leak), "red")


def _show_metrics(summary: Summary) -> None:
    rows = [
        (
            name,
            f"{metric.value:.2f}",
            f"{metric.low:.2f} to {metric.high:.2f}",
            metric.n,
            phrases.MEANINGS.get(name, ""),
        )
        for name, metric in summary.metrics.items()
    ]
    if rows:
        show_table(("metric", "value", "95% interval", "n", "meaning"), rows)
    for reason in dict.fromkeys(summary.metrics_left_out.values()):
        names = ", ".join(name for name, why in summary.metrics_left_out.items() if why == reason)
        say(f"Left out ({names}): {reason}.")
