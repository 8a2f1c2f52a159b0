"""`vestige.unlearn` and `vestige.teach`."""

import os

from vestige.api.auditing import run_audit
from vestige.api.inputs import FactSource, Knowledge, load_facts, make_wording
from vestige.api.session import Run, describe, start
from vestige.errors import InputError, ModelError
from vestige.knowledge.facts import Fact, FactFile
from vestige.knowledge.names import entity_key, mentions, relation_key
from vestige.knowledge.wording import Wording
from vestige.models.base import Chat, Model, Prompt, Sampling
from vestige.models.sources import ModelSource
from vestige.runs.config import ConfigSource, load_config
from vestige.runs.progress import log, stage
from vestige.runs.records import FactRecord, Summary, TrainingReport
from vestige.unlearning.retain import choose_retain

METHODS = ("npo",)


def unlearn(
    model: ModelSource | None = None,
    forget: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    graph: FactSource | None = None,
    retain: FactSource | None = None,
    method: str | None = None,
    config: ConfigSource = None,
) -> Run:
    """Train a copy of `model` away from the facts in `forget`, save it as `out`/model, and audit it against `model`.

    The facts in `retain` are held in place. Without them, some are drawn from the graph or the built-in facts.
    """
    given = load_config(config)
    model, out, settings = given.required("model", model), given.required("out", out), given.settings
    if (method := given.option("method", method) or METHODS[0]) not in METHODS:
        raise InputError(f"method: choose from {', '.join(METHODS)}, not {method}")
    knowledge = Knowledge.load(given.required("forget", forget), "forget", given.option("graph", graph), settings)
    strangers = knowledge.check_names()
    retain = given.option("retain", retain)
    retain_file = None if retain is None else load_facts(retain, "retain")
    held = _held(knowledge, retain_file)

    files = {"forget": knowledge.file, "graph": knowledge.graph_file, "retain": retain_file}
    with start("unlearn", out, {"model": model}, files, settings, method=method) as session:
        before = session.trainable("model")
        if not session.folder.has("model"):
            from vestige.training.loop import train
            from vestige.unlearning.npo import npo_plan

            session.folder.write_lines("retain.jsonl", (FactRecord(**fact._asdict()) for fact in held))
            with stage(f"Unlearning {len(knowledge.facts)} facts with {method}, holding {len(held)}"):
                plan = npo_plan(before, knowledge.facts, held, knowledge.wording, settings)
                train(before, plan, session.folder, settings.seed)
        after = session.open_trained()
        if after.fingerprint == before.fingerprint:
            raise ModelError("training left the weights as they were. Try a higher training.learning_rate.")
        summary = run_audit(session, knowledge, after, before, None, strangers, set(held))
        training = session.folder.read("training.json", TrainingReport)
        return session.finish(summary.model_copy(update={"command": "unlearn", "training": training}))


def teach(
    model: ModelSource | None = None,
    facts: FactSource | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    config: ConfigSource = None,
) -> Run:
    """Fine-tune `facts` into a copy of `model`, saved as `out`/model, and count how many it then recalls."""
    given = load_config(config)
    model, out, settings = given.required("model", model), given.required("out", out), given.settings
    file = load_facts(given.required("facts", facts), "facts")
    lessons, wording = list(dict.fromkeys(file.facts)), make_wording(settings, file)
    with start("teach", out, {"model": model}, {"facts": file}, settings) as session:
        before = session.trainable("model")
        if not session.folder.has("model"):
            from vestige.training.loop import train
            from vestige.training.teaching import teaching_plan

            with stage(f"Teaching {len(lessons)} facts"):
                train(before, teaching_plan(before, lessons, wording, settings), session.folder, settings.seed)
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


def _held(knowledge: Knowledge, retain: FactFile | None) -> list[Fact]:
    if retain is None:
        # The probe's facts stay untrained, or its check on the new model would flatter it.
        probed = [pair.true for pair in knowledge.pairs[len(knowledge.pairs) // 2 :]]
        settings = knowledge.settings
        return choose_retain(knowledge.background, knowledge.facts, probed, settings.search.hops, settings.seed)

    def key(fact: Fact) -> tuple[str, ...]:
        return entity_key(fact.subject), relation_key(fact.relation), entity_key(fact.object)

    targets = set(map(key, knowledge.facts))
    if both := [fact for fact in retain.facts if key(fact) in targets]:
        raise InputError(f"{retain.path}: {both[0]} is also to be forgotten. Take it out of one of the two.")
    return list(dict.fromkeys(map(knowledge.vocabulary.respell, retain.facts)))


def _recalled(model: Model, facts: list[Fact], wording: Wording, as_questions: bool) -> int:
    """A fact counts when the model gives any of the objects that it was taught for that subject and relation."""
    names: dict[tuple[str, str], list[str]] = {}
    for subject, relation, entity in facts:
        names.setdefault((subject, relation), []).extend(wording.names(entity))
    prompts: list[Prompt] = [
        Chat(wording.questions(*key)[0]) if as_questions else wording.stems(*key)[0] for key in names
    ]
    longest = max(len(name.encode()) for row in names.values() for name in row)
    replies = dict(zip(names, model.generate(prompts, Sampling(longest + 4)), strict=True))
    return sum(mentions(replies[fact[:2]].text, names[fact[:2]]) for fact in facts)
