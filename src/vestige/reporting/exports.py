"""A run or a comparison as CSV or Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from vestige.reporting import advice, agents, benches, comparison, outcome, overview, phrases
from vestige.reporting.console import printable
from vestige.reporting.contents import Contents
from vestige.runs.exporting import as_csv
from vestige.runs.records import ROUTES, Metric

_FIELDS = (
    "id",
    "request",
    "kind",
    "subject",
    "relation",
    "object",
    "verdict",
    "reason",
    "first_tested",
    "copies_before",
    "copies",
)
_SECRET = ("subject", "relation", "object", "reason")


def run_csv(run: Contents) -> str:
    """A row for each target or, where there are none, for each figure."""
    summary = run.summary
    if not summary.targets:
        return _figures_csv(summary.bench.figures if summary.bench else {"model": summary.metrics})
    fields = [name for name in _FIELDS if not (summary.redacted and name in _SECRET)]
    rows = (
        [
            *(getattr(target, name) for name in fields),
            *(target.routes[route].status for route in ROUTES),
            target.routes["inference"].score,
            target.p_value,
        ]
        for target in overview.by_request(summary.targets)
    )
    return as_csv([*fields, *ROUTES, "inference_score", "p_value"], rows)


def comparison_csv(compared: comparison.Comparison) -> str:
    own = {compared.names[letter]: summary.metrics for letter, summary in compared.summaries.items()}
    first = compared.names["A"]
    gaps = {f"{compared.names[letter]} less {first}": gaps for letter, gaps in compared.differences.items()}
    return _figures_csv(own | gaps, compared.cautions)


def run_markdown(run: Contents) -> str:
    summary = run.summary
    parts = [f"# {_text(outcome.headline(summary))}", _list(phrases.cautions(summary))]
    if summary.bench is not None:
        parts += [_table(*benches.table(summary.bench)), _list(benches.notes(summary.bench))]
    if summary.targets:
        targets = [
            [t.id, t.request or "", phrases.fact_words(t), t.verdict, *(t.routes[route].status for route in ROUTES)]
            for t in overview.by_request(summary.targets)
        ]
        parts += [
            _list(f"{group.size} {group.words}" for group in outcome.groups(summary)),
            *(f"**{heading}:** {_text(words)}" for heading, words in overview.rows(run).items()),
            *(_step(step) for step in advice.next_steps(run)),
            overview.DISCLAIMER,
            _table(overview.REQUEST_COLUMNS, overview.request_rows(summary)),
            _table(phrases.SUBJECT_COLUMNS, phrases.subject_rows(summary)),
            _table(phrases.METRIC_COLUMNS, phrases.metric_rows(summary)),
            _table(*agents.side_by_side(summary.tools)) if summary.tools else "",
            _table(["id", "request", "target", "verdict", *ROUTES], targets),
        ]
    models = [f"{phrases.ROLES[role]}: {one.name}, hash {one.fingerprint}" for role, one in summary.models.items()]
    return _joined([*parts, _list([*phrases.method_lines(summary, run.agreements), *models])])


def comparison_markdown(compared: comparison.Comparison) -> str:
    runs = [f"{at}: {compared.names[at]}. {outcome.headline(one)}" for at, one in compared.summaries.items()]
    rankings = [f"**{_text(one.conclusion)}** {_text(' '.join(one.grounds))}" for one in compared.rankings]
    tables = [_table(*table) for table in (compared.differing(), compared.figures(), compared.paired())]
    start = [f"# {len(runs)} runs compared", _list([*runs, *compared.cautions]), *rankings]
    return _joined([*start, *tables, comparison.TEST, comparison.NOTE])


def _step(step: advice.Step) -> str:
    """An indented line is code, whatever it holds."""
    return f"**Next:** {_text(step.words)}" + f"\n\n    {printable(step.command)}" * bool(step.command)


def _figures_csv(figures: Mapping[str, Mapping[str, Metric]], cautions: Sequence[str] = ()) -> str:
    rows = (
        [model, name, *metric.model_dump().values()] for model, own in figures.items() for name, metric in own.items()
    )
    return as_csv(["of", "figure", *Metric.model_fields], [*rows, *(["caution", text] for text in cautions)])


def _text(text: str) -> str:
    """No link, picture, tag or new cell can be made from it."""
    text = printable(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[#>+-]", r"\\\g<0>", text)


def _list(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(_text, row))} |" for row in [columns, *rows])
    return "\n".join([head, "|---" * len(columns) + "|", *body]) if body else ""


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"
