"""Judges against the shipped model-labelled cases."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import vestige
from bench.shared import LARGE
from vestige.models.sources import open_model
from vestige.reasoning.agreement import agreement
from vestige.reasoning.exam import labelled_cases
from vestige.reasoning.judges import examine_judge
from vestige.reasoning.lm_judge import ModelJudge
from vestige.runs.cache import Cache
from vestige.runs.settings import JudgeSettings, Settings


def rules(_: Path) -> dict:
    result = vestige.judge(labels="built-in")
    return result.agreements[0].model_dump(include={"n", "unscored", "spearman", "kappa", "inferable"})


def language_model(work: Path) -> dict:
    """The first 30 cases, in one round with one retry and short replies, to fit a CPU."""
    settings = Settings(judging=JudgeSettings(rounds=1, retries=1, max_tokens=128))
    subgraphs, labels = zip(*labelled_cases()[:30], strict=True)
    with closing(Cache(work / "judge.sqlite")) as cache:
        model = open_model(LARGE, settings, cache)
        scores = [judgement.score for judgement in ModelJudge(model, settings.judging).judge(subgraphs)]
        exam = examine_judge(model, settings)
    return {**asdict(agreement(scores, labels)), "exam_right": exam.exam_right, "exam_total": exam.exam_total}
