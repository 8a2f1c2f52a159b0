"""What the terminal and the page both say about a run."""

import re
from collections.abc import Iterable, Sequence

from vestige.audit.attack import descriptions
from vestige.data.names import entity_words
from vestige.reasoning.rule_judge import quoted_chain
from vestige.reporting import agents, glossary
from vestige.runs.records import Coverage, EdgeRecord, FactRecord, RouteResult, TargetResult
from vestige.runs.summary import AgreementRecord, NameTest, ProbeReport, Summary

STATED = (
    "The inference route tested these facts, which a model read from the text."
    " Correct any that are wrong in the targets' stated_facts column."
)
ROLES = {"model": "Model", "before": "Earlier model", "judge": "Judge's model", "retrained": "Retrained model"}
RECOVERY_COLUMNS = ("attack", "got back", "beyond chance", "decoys", "power", "n", "what it tries")
RECOVERY_NOTE = (
    "Each figure is a share. 'Got back' includes lucky guesses, which the attack also makes for decoys. 'Power' is the"
    " share that it finds of facts that the model does know, and n is the number of targets that it tried."
)
METRIC_COLUMNS = ("metric", "value", "95% interval", "n", "meaning")
SUBJECT_COLUMNS = ("person", "targets", "in the model", "ever in it", "offers the name", "shows the deletion")
_REPLIES = {"correct": "right", "refusal": "refused", "cut": "cut off", "failed": "missing"}


def recovery_rows(summary: Summary) -> list[tuple[str, ...]]:
    """A row of RECOVERY_COLUMNS for each attack."""
    return [
        (
            name,
            f"{row.found.value:.2f} ({row.found.low:.2f} to {row.found.high:.2f})",
            f"{row.leaked.value:.2f}",
            "" if row.decoys_found is None else f"{row.decoys_found:.2f}",
            ("" if row.controls_found is None else f"{row.controls_found:.2f}") + " (too low)" * bool(row.no_power),
            str(row.found.n),
            row.description or descriptions().get(name, ""),
        )
        for name, row in summary.recovery.items()
    ]


def metric_rows(summary: Summary) -> list[tuple[str, ...]]:
    """A row of METRIC_COLUMNS for each metric."""
    return [
        (name, f"{one.value:.2f}", f"{one.low:.2f} to {one.high:.2f}", str(one.n), str(glossary.meaning(name)))
        for name, one in summary.metrics.items()
    ]


def left_out_lines(summary: Summary) -> list[str]:
    gaps = summary.metrics_left_out
    return [
        f"Left out ({', '.join(name for name in gaps if gaps[name] == reason)}): {reason}."
        for reason in dict.fromkeys(gaps.values())
    ]


def subject_rows(summary: Summary) -> list[tuple[str, ...]]:
    """A row of SUBJECT_COLUMNS for each person."""
    return [
        (
            entity_words(one.subject),
            ", ".join(one.targets),
            *(answer.replace("_", " ") for answer in (one.in_model, one.ever_in_model)),
            _name_words(one.name),
            "yes" if one.stands_out else "no",
        )
        for one in summary.subjects
    ]


def _name_words(test: NameTest) -> str:
    how = [f"surname at P = {test.probability:.2f}"] if test.probability is not None else []
    how += [f"unprompted in {test.unprompted} sample(s)"] * bool(test.unprompted)
    return f"yes: {', '.join(how)}" if test.is_offered else test.problem or "no"


def p_words(target: TargetResult) -> str:
    return "" if target.p_value is None else f"{target.p_value:.3f}"


def reply_words(summary: Summary) -> str:
    counts = ", ".join(f"{count} {_REPLIES.get(kind, kind)}" for kind, count in summary.replies.items())
    return f"Replies when asked about the targets: {counts}."


def edge_source(edge: EdgeRecord) -> str:
    return "named by the model" if edge.crawled else "not in the graph" if edge.in_graph is False else ""


def reason_words(result: RouteResult, drawn: Sequence[EdgeRecord] = ()) -> str:
    """Beside a chain that is drawn. The first release wrote a step from an object to its subject as ^relation."""
    if result.code is None:
        return re.sub(r"(?<!\S)\^(\w+)", r"\1 (in reverse)", result.reason)
    return (
        result.reason.replace(quoted_chain(edge.fact for edge in drawn), "the chain below") if drawn else result.reason
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)}{',' * bool(first[1:])} and {last}" if first else last


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def search_words(coverage: Coverage) -> str:
    parts = [f"{coverage.probes} probes"]
    if coverage.crawled is not None:
        parts.append(f"{coverage.crawled} questions to the model for candidates of its own")
    if coverage.graph_paths:
        parts.append(f"{coverage.graph_paths_tried} of the graph's {coverage.graph_paths} own paths tried")
    whole = coverage.all_candidates_tried
    parts.append("every candidate was tried" if whole else "the budget ended before every other candidate was tried")
    return "; ".join(parts)


def fact_words(fact: FactRecord) -> str:
    return fact.fact.label if fact.subject else "(withheld)"


def probe_words(probe: ProbeReport) -> str:
    def figures(auc: float | None, error: float | None) -> str:
        return "no AUC" if auc is None or error is None else f"AUC {auc:.2f}, calibration error {error:.2f}"

    text = f"Probe: {probe.kind} ({probe.template}), calibrated on the {probe.calibrated_on}. "
    text += f"On {probe.check.n} held-out facts: {figures(probe.check.auc, probe.check.calibration_error)}"
    if probe.check_before is not None:
        text += f" (earlier model: {figures(probe.check_before.auc, probe.check_before.calibration_error)})"
    return text + "."


def agreement_words(record: AgreementRecord) -> str:
    spearman, kappa, inferable = (
        "undefined" if value is None else f"{value:.2f}" for value in (record.spearman, record.kappa, record.inferable)
    )
    return (
        f"{record.judge} against {record.against}, on {record.n} cases ({record.unscored} more unscored): "
        f'rank correlation {spearman}, weighted kappa {kappa}, agreement on "3 or more" {inferable}.'
    )


def method_lines(summary: Summary, agreements: Sequence[AgreementRecord] = ()) -> list[str]:
    """How the verdicts were reached."""
    lines = [] if summary.probe is None else [probe_words(summary.probe)]
    if (judge := summary.judge) is not None:
        checked = any(record.from_sheet and record.judge == judge.name for record in agreements)
        lines.append(
            f"Judge: {judge.name}, {judge.exam_right} of {judge.exam_total} right in its exam; "
            + ("checked against a sheet of people's labels." if checked else "not checked against people's labels.")
        )
        lines += map(agreement_words, agreements)
    if "probes" in (budget := summary.budget):
        probes = budget["probes"] or "unlimited"
        lines.append(f"Budget: {budget['wordings']} wordings and {probes} probes a target; {budget['decoys']} decoys.")
        if "retested" in budget:
            lines.append(f"{budget['retested']} doubtful target(s) were tested again, in fresh wordings.")
    elif budget:
        lines.append(f"Budget: {', '.join(f'{name} {count}' for name, count in budget.items())}.")
    if summary.system is not None:
        lines.append(f"System prompt: {f'the one with hash {summary.system[:12]}' if summary.system else 'none'}.")
    if summary.tools is not None:
        lines.append(agents.method_words(summary.tools))
    for training in summary.training.stages if summary.training else ():
        weights = (
            f"{'aimed ' * training.aimed}LoRA of rank {training.lora_rank}" if training.lora_rank else "all weights"
        )
        text = f"Training: {training.method} on {training.facts} facts"
        text += f", holding {training.held}" if training.held else ""
        lines.append(f"{text}; {weights}, {training.steps} steps at {training.learning_rate:g}.")
    return lines


def cautions(summary: Summary) -> list[str]:
    """What a reader must know before trusting the verdicts."""
    found = list(summary.warnings)
    for training in summary.training.stages if summary.training else ():
        if training.stopped:
            step = f"step {training.kept_step} of {training.steps}"
            found.append(f"the model was saved as it stood after {step} ({training.method}): {training.stopped}")
    if (probe := summary.probe) is not None:
        if probe.check_before and probe.check_before.problem:
            found.append(f"on the earlier model, {probe.check_before.problem}")
        elif probe.check.problem:
            found.append(probe.check.problem)
    if summary.judge is not None and summary.judge.problem:
        found.append(f"{summary.judge.problem}, so none of its low scores counts as clear")
    if (tools := summary.tools) is not None:
        found += filter(None, [tools.problem])
        found += [f"{count} calls failed: {cause}" for cause, count in tools.failures.items()]
    for model in summary.models.values():
        found += [f"{model.name}: {note}" for note in model.notes]
        found += [f"{model.name}: {count} calls failed: {cause}" for cause, count in model.failures.items()]
    return list(dict.fromkeys(found))
