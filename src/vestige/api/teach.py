"""`vestige.teach`."""

import os

from vestige.api.run import Run, reported
from vestige.data.facts import Fact
from vestige.data.loading import FactSource, load_passages
from vestige.data.names import mentions
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.matching.words import Words
from vestige.models.base import Chat, Model, Prompt, Sampling
from vestige.models.session import describe, start
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config, make_wording, required
from vestige.runs.progress import log, stage
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport
from vestige.stores.entries import ToolSource
from vestige.stores.graph import load_graph
from vestige.training.teach_tools import teach_tools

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
    given = load_config(config, model=model, facts=facts, out=out, tools=tools, system=system)
    model, out, settings = required(given.model, "model"), required(given.out, "out"), given.settings
    file = load_graph(required(given.facts, "facts"), "facts")
    lessons, wording = list(dict.fromkeys(file.facts)), make_wording(settings, file)
    if (tools := given.tools) is not None:
        return reported(out, teach_tools(model, file, tools, out, wording, settings))
    passages = load_passages(given.passages)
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
        return reported(
            out, session.finish(Summary(command="teach", models=models, training=training, warnings=warnings))
        )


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
