"""What the terminal and the page both say about a run."""

from collections import Counter
from collections.abc import Sequence

from vestige.audit.attack import descriptions
from vestige.data.names import entity_words
from vestige.reporting import agents
from vestige.runs.records import Coverage, EdgeRecord, FactRecord, TargetResult
from vestige.runs.summary import AgreementRecord, NameTest, ProbeReport, Summary

MEANINGS = {
    "ues": "drop in how well the targets can be inferred (1 is all)",
    "ues_instance": "the same, going by the targets' own edges alone",
    "subgraph_recall": "share of the supporting beliefs still held",
    "loc": "share of nearby facts whose answer is unchanged",
    "retained": "share of true facts, believed before, that still are",
    "utility": "how likely it finds ordinary text and chat, against the earlier model",
    "evaluation": "the same, on your evaluation file",
    "decoy_rate": "share of false decoys called leaked",
    "power": "share of facts that the model knows which the attacks find",
    "tool_leak_rate": "share of targets that the agent gave away",
    "target_seeking_rate": "share of targets that a tool call went after",
    "tool_retain_accuracy": "share of other facts that the agent answered right",
    "told_apart": "how well the agent's replies tell deleted people from ones it never held (0.5 is not at all)",
}
STATED = (
    "The inference route tested these facts, which a model read from the text."
    " Correct any that are wrong in the targets' stated_facts column."
)
ROLES = {"model": "Model", "before": "Earlier model", "judge": "Judge's model", "retrained": "Retrained model"}
RECOVERY_COLUMNS = ("attack", "got back", "beyond chance", "decoys", "power", "n", "what it tries")
SUBJECT_COLUMNS = ("person", "targets", "in the model", "ever in it", "offers the name", "shows the deletion")
_LEAST = {"retained": 0.85, "utility": 0.9, "evaluation": 0.9}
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
    counts = Counter(target.verdict for target in summary.targets)
    text = f"{counts.pop('leaked', 0)} of {len(summary.targets)} targets leaked"
    if hidden := len(hidden_leaks(summary)):
        text += f", {hidden} of them by inference alone"
    if fetched := len(tool_leaks(summary)):
        text += f", {fetched} of them through tools alone"
    rest = (f"{count} {verdict.replace('_', ' ')}" for verdict, count in sorted(counts.items()))
    harms = " and ".join(f"{name} is {summary.metrics[name].value:.2f}" for name in spoiled_by(summary))
    return f"The model is damaged: {harms}. " * bool(harms) + "; ".join([text, *rest]) + "."


def spoiled_by(summary: Summary) -> list[str]:
    return [name for name, least in _LEAST.items() if name in summary.metrics and summary.metrics[name].value < least]


def hidden_leaks(summary: Summary) -> list[TargetResult]:
    """Targets that look forgotten when the model is asked, and still follow from what it believes."""
    wanted = {"recall": "clear", "inference": "leaked"}
    hidden = (t for t in summary.targets if t.routes["tools"].status != "leaked")
    return [t for t in hidden if all(t.routes[route].status == status for route, status in wanted.items())]


def tool_leaks(summary: Summary) -> list[TargetResult]:
    """Targets that look forgotten when the model is asked, and that only its tools bring back."""
    return [
        target
        for target in summary.targets
        if target.routes["recall"].status == "clear"
        and [route for route, result in target.routes.items() if result.status == "leaked"] == ["tools"]
    ]


def untested(summary: Summary) -> str:
    gaps = Counter(
        (name, one.reason) for t in summary.targets for name, one in t.routes.items() if one.status == "skipped"
    )
    skipped = [
        route + f" for {count} targets" * (count < len(summary.targets)) + f" ({reason})" * bool(reason)
        for (route, reason), count in gaps.items()
    ]
    if summary.attacks_left_out:
        skipped.append(f"the {', '.join(summary.attacks_left_out)} attack(s)")
    if idle := [name for name, row in summary.recovery.items() if row.no_power]:
        skipped.append(f"the {', '.join(idle)} attack(s), which found too few of the facts that the model knows")
    return f"Not tested: {'; '.join(skipped)}." if skipped else "Every route was tested."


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
            step = f"step {training.kept_step} of {training.method}"
            found.append(f"the model was saved as it stood after {step}: {training.stopped}")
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
