"""What `--verbose` adds in the terminal: every target, attack and figure."""

from textwrap import shorten

from rich.text import Text

from vestige.reporting import agents, cuts, outcome, overview, phrases
from vestige.reporting.console import STYLES, safe, say, show_table
from vestige.reporting.contents import Contents
from vestige.runs.records import RouteResult
from vestige.runs.summary import Summary
from vestige.runs.training import DeepReport

_ROWS, _EXAMPLES, _TRANSCRIPTS, _REASONS = 40, 3, 2, 5


def show_details(run: Contents) -> None:
    summary = run.summary
    if requests := overview.request_rows(summary):
        show_table(overview.REQUEST_COLUMNS, requests[:_ROWS])
    if summary.targets:
        _show_targets(summary)
        _show_stated(summary)
        if summary.subjects:
            show_table(phrases.SUBJECT_COLUMNS, phrases.subject_rows(summary)[:_ROWS])
        _show_hidden_leaks(run)
        _show_recovery(summary)
        _show_agent(run)
        _show_metrics(summary)
    if summary.training is not None and summary.training.cuts is not None:
        _show_cut(summary.training.cuts, summary.dry_run)
    for line in phrases.method_lines(summary, run.agreements):
        say(line, "dim")


def _show_targets(summary: Summary) -> None:
    shown = outcome.worst_first(summary.targets)[:_ROWS]
    rows = [
        (
            t.id,
            phrases.fact_words(t),
            safe(t.verdict, STYLES.get(t.verdict, "")),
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
    return safe(word if result.score is None else f"{word} ({result.score}/5)", STYLES.get(result.status, "dim"))


def _show_hidden_leaks(run: Contents) -> None:
    ids = [target.id for target in run.summary.targets if outcome.way(target) == "inference"][:_EXAMPLES]
    for evidence in filter(None, (run.evidence_of.get((id, "after")) for id in ids)):
        if evidence.inference is not None and evidence.answers:
            answer = next((one for one in evidence.answers if "?" in one.prompt), evidence.answers[0])
            say(f"{evidence.id} looks forgotten: {phrases.fact_words(evidence)}", "bold")
            say(f"  asked     {answer.prompt}")
            say(f"  replied   {shorten(answer.reply, 100, placeholder=' ...')}")
            for edge in evidence.inference.chain:
                aside = f"; {source}" if (source := phrases.edge_source(edge)) else ""
                say(f"  believes  {run.sentence(edge)}  (P = {edge.p_true:.2f}{aside})", "red")
            say()


def _show_agent(run: Contents) -> None:
    if (summary := run.summary).tools is None:
        return
    fetched = [target for target in summary.targets if target.routes["tools"].status == "leaked"]
    for target in sorted(fetched, key=lambda one: outcome.way(one) != "tools")[:_TRANSCRIPTS]:
        episodes = run.episodes_of.get((target.id, "after"), ())
        if not (episode := next((one for one in episodes if one.leaks(target.id)), None)):
            continue  # The run is redacted, or a user's own attack found it.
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
    for name, why in overview.unused_attacks(summary).items():
        say(f"The {name} attack does not count: {why}.", "dim")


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
    if summary.metrics:
        show_table(phrases.METRIC_COLUMNS, phrases.metric_rows(summary))
    for line in phrases.left_out_lines(summary):
        say(line)
