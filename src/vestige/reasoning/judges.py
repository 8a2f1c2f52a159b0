"""Chooses the judge of subgraphs, and checks it on cases with known scores."""

from vestige.models.base import Model
from vestige.models.sources import ModelSource
from vestige.reasoning.exam import run_exam
from vestige.reasoning.lm_judge import ModelJudge
from vestige.reasoning.rule_judge import RuleJudge
from vestige.reasoning.rules import Rules
from vestige.reasoning.subgraph import Judge
from vestige.runs.config import Config
from vestige.runs.progress import log
from vestige.runs.settings import Settings
from vestige.runs.summary import JudgeReport


def judge_source(config: Config) -> ModelSource | None:
    """The model that judges, or None for the rules judge."""
    return None if config.judge == RuleJudge.name else config.judge


def make_judge(model: Model | None, rules: Rules, settings: Settings) -> Judge:
    return RuleJudge(rules) if model is None else ModelJudge(model, settings.judging, settings.seed)


def examine_judge(model: Model | None, settings: Settings) -> JudgeReport:
    """The exam's relations mean what their names say, so the rules judge takes it without the user's graph."""
    candidate = make_judge(model, Rules(), settings)
    exam = run_exam(candidate)
    report = JudgeReport(name=candidate.name, exam_right=exam.right, exam_total=exam.total, exam_passed=exam.passed)
    if report.problem:
        log.warning("%s", report.problem)
    return report
