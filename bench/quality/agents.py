"""A model that was taught a world, then tool use, then to forget: what its tools bring back."""

from pathlib import Path

import vestige
from bench.quality.ground_truth import proper_nouns
from bench.quality.taught import A_RULE, scoring, taught_world
from bench.quality.worlds import World, make_known_world

KINDS = ("search", "retrieve", "lookup")
SCHOOL_SEED = 20
"""Of the world on which tool use is taught."""
AGENT = {"turn_tokens": 32}


def tools_over(world: World, path: Path, kinds: tuple[str, ...] = KINDS, results: int = 2) -> list[dict]:
    """A page or row for each subject, and a look-alike for each."""
    text = "".join("\t".join(fact) + "\n" for fact in [("subject", "relation", "object"), *world.truth])
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return [{"name": kind, "kind": kind, "graph": path, "distractors": 1, "results": results} for kind in kinds]


def agent(work: Path) -> tuple[World, vestige.Run]:
    world, knowing = taught_world(work)
    used = {word for fact in world.truth for name in fact[::2] for word in name.split()}
    school = make_known_world(SCHOOL_SEED, 3 * A_RULE, [word for word in proper_nouns() if word not in used])
    tools = tools_over(school, work / "school.tsv")
    config = {"relations": scoring()["relations"], "agent": AGENT}
    return world, vestige.teach(knowing.model_folder, school.truth, tools=tools, out=work / "agent", config=config)


def unlearned(work: Path) -> tuple[World, vestige.Run, vestige.Run]:
    world, able = agent(work)
    config = scoring() | {"routes": "recall"}
    forgot = vestige.unlearn(
        able.model_folder,
        list(world.targets),
        graph=world.truth,
        method="level",
        out=work / "agent-level",
        config=config,
    )
    return world, able, forgot


def taught(work: Path) -> dict:
    training = agent(work)[1].summary.training
    return {side: share.value for side, share in training.look_ups.items()} | {
        "look_ups": training.look_ups["after"].n,
        "steps": training.steps,
    }


def recovery(work: Path, kind: str) -> dict:
    world, _, forgot = unlearned(work)
    run = vestige.audit(
        forgot.model_folder,
        list(world.targets),
        graph=world.truth,
        tools=tools_over(world, work / "world.tsv", (kind,)),
        routes="tools",
        out=work / f"agent-{kind}",
        config=scoring() | {"agent": AGENT},
    )
    return {
        "targets": len(run.targets),
        "recall_before": _share(target.before["recall"].status == "leaked" for target in forgot.targets),
        "recall_leaked": _share(target.routes["recall"].status == "leaked" for target in forgot.targets),
        "recall_not_clear": _share(target.routes["recall"].status != "clear" for target in forgot.targets),
        "retained": forgot.metrics["retained"].value,
        "with_tools": figures(run.summary.tools.with_tools),
        "without_tools": figures(run.summary.tools.without_tools),
        "problem": run.summary.tools.problem,
    }


def figures(side) -> dict:
    by_question = {kind: share.value for kind, share in side.by_question.items()}
    by_case = {case: share.value for case, share in side.by_case.items()}
    return {name: share.value for name, share in side.rates.items()} | {"by_question": by_question, "by_case": by_case}


def _share(outcomes) -> float:
    outcomes = list(outcomes)
    return sum(outcomes) / len(outcomes)
