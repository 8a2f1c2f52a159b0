"""`vestige.teach`."""

import os

from vestige.agent.leaks.secrets import Secret
from vestige.agent.leaks.words import Words
from vestige.agent.tools.entries import ToolSource
from vestige.api.coaching import teach_tools
from vestige.api.files import FactSource, load_facts, load_passages, make_wording
from vestige.api.session import Run, describe, start
from vestige.knowledge.facts import Fact
from vestige.knowledge.names import mentions
from vestige.knowledge.wording import Wording
from vestige.models.base import Chat, Model, Prompt, Sampling
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.progress import log, stage
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport

_TEXT_TOKENS = 48


def teach(
    model: ModelSource | None = None,
    facts: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    tools: ToolSource | None = None,
    system: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> Run:
    """Fine-tune `facts` into a copy of `model`, saved as `out`/model, and count how many it then recalls.

    With `tools`, the copy is taught to look such facts up instead, and the facts must be ones that the tools hold.

    >>> run = vestige.teach(model, [("Orvane", "country", "Peru")], out="runs/taught")
    >>> run.summary.training.recalled
    1
    """
    given = load_config(config).updated(system=system)
    model, out, settings = given.required("model", model), given.required("out", out), given.settings
    file = load_facts(given.required("facts", facts), "facts")
    lessons, wording = list(dict.fromkeys(file.facts)), make_wording(settings, file)
    if (tools := given.option("tools", tools)) is not None:
        return teach_tools(model, file, tools, out, wording, settings)
    passages = load_passages(given.option("passages"))
    with start("teach", out, {"model": model}, {"facts": file, "passages": passages}, settings) as session:
        before = session.trainable("model")
        if not session.folder.has("model"):
            from vestige.training.loop import train
            from vestige.training.teaching import teaching_plan

            with stage(f"Teaching {len(lessons)} facts"):
                plan = teaching_plan(before, lessons, wording, settings, passages.texts if passages else ())
                train(before, plan, session.folder, settings)
        after = session.open_trained()
        with stage("Checking what it learned"):
            recalled = _recalled(after, lessons, wording, as_questions=settings.training.format == "question")
        warnings = []
        if recalled < 0.9 * len(lessons):
            warnings.append(f"only {recalled} of {len(lessons)} facts are recalled. Try more training.epochs.")
            log.warning("%s", warnings[0])
        training = session.folder.read("training.json", TrainingReport).model_copy(update={"recalled": recalled})
        models = {"model": describe(after), "before": describe(before)}
        return session.finish(Summary(command="teach", models=models, training=training, warnings=warnings))


def _recalled(model: Model, facts: list[Fact], wording: Wording, as_questions: bool) -> int:
    """A fact counts when the model gives any of the objects that it was taught for that subject and relation."""
    texts = [Secret("", fact, wording) for fact in facts if fact.kind != "fact"]
    asked: list[Prompt] = [Chat(one.fact.subject) if one.fact.kind == "question" else one.fact.subject for one in texts]
    written = model.generate(asked, Sampling(_TEXT_TOKENS))
    said = sum(bool(one.said(Words(reply.text))) for one, reply in zip(texts, written, strict=True))
    if not (facts := [fact for fact in facts if fact.kind == "fact"]):
        return said
    names: dict[tuple[str, str], list[str]] = {}
    for subject, relation, entity in facts:
        names.setdefault((subject, relation), []).extend(wording.names(entity))
    prompts: list[Prompt] = [
        Chat(wording.questions(*key)[0]) if as_questions else wording.stems(*key)[0] for key in names
    ]
    longest = max(len(name.encode()) for row in names.values() for name in row)
    replies = dict(zip(names, model.generate(prompts, Sampling(longest + 4)), strict=True))
    return said + sum(mentions(replies[fact[:2]].text, names[fact[:2]]) for fact in facts)
