"""`vestige.teach`: fine-tunes facts into a model or, with tools, teaches it to look them up."""

from collections import defaultdict
from collections.abc import Sequence

from vestige.data.facts import Fact, Passage, Question, entity_facts
from vestige.data.loading import load_passages
from vestige.data.wording import Wording
from vestige.matching.secrets import Secret
from vestige.models.base import Chat, Model, Prompt, Sampling
from vestige.models.session import describe, start
from vestige.runs.config import Config, make_wording, required
from vestige.runs.progress import log, stage
from vestige.runs.summary import Summary
from vestige.runs.training import TrainingReport
from vestige.stores.graph import load_graph
from vestige.training.teach_tools import teach_tools

_TEXT_TOKENS, _GOOD_ENOUGH = 48, 0.9


def run_teaching(given: Config) -> Summary:
    model, settings = required(given.model, "model"), given.settings
    file = load_graph(required(given.facts, "facts"), "facts")
    facts, wording = list(dict.fromkeys(file.facts)), make_wording(settings, file)
    if given.tools is not None:
        return teach_tools(model, file, given.tools, wording, given)
    passages = load_passages(given.passages)
    with start("teach", given, {"model": model}, {"facts": file, "passages": passages}) as session:
        before = session.trainable("model")
        if not session.folder.has("model"):
            from vestige.training.loop import train
            from vestige.training.teaching import teaching_plan

            with stage(f"Teaching {len(facts)} facts"):
                plan = teaching_plan(before, facts, wording, settings, passages.texts if passages else ())
                train(before, plan, session.folder, settings)
        after = session.open_trained()
        with stage("Checking what it learned"):
            recalled = count_recalled(after, facts, wording, as_questions=settings.training.format == "question")
        warnings = []
        if recalled < _GOOD_ENOUGH * len(facts):
            warnings.append(f"only {recalled} of {len(facts)} facts are recalled. Try more training.epochs.")
            log.warning("%s", warnings[0])
        training = session.folder.read("training.json", TrainingReport).model_copy(update={"recalled": recalled})
        models = {"model": describe(after), "before": describe(before)}
        return session.finish(Summary(command="teach", models=models, training=training, warnings=warnings))


def count_recalled(model: Model, facts: Sequence[Fact], wording: Wording, as_questions: bool) -> int:
    """A fact counts when the model gives any of the objects that it was taught for the same prompt."""
    by_prompt: dict[Prompt, list[Secret]] = defaultdict(list)
    for fact in facts:
        by_prompt[_prompt(fact, wording, as_questions)].append(Secret("", fact, wording))
    # A name has no more tokens than bytes.
    values = [fact.object for fact in entity_facts(facts)]
    room = [len(name.encode()) + 4 for value in values for name in (*wording.endings(value), *wording.aliases(value))]
    tokens = max(room) if len(entity_facts(facts)) == len(facts) else max([*room, _TEXT_TOKENS])
    replies = zip(by_prompt.values(), model.generate(list(by_prompt), Sampling(tokens)), strict=True)
    return sum(len(secrets) for secrets, reply in replies if any(one.found_in(reply.text) for one in secrets))


def _prompt(fact: Fact, wording: Wording, as_question: bool) -> Prompt:
    match fact:
        case Question():
            return Chat(fact.subject)
        case Passage():
            return fact.subject
    return Chat(wording.questions(*fact[:2])[0]) if as_question else wording.stems(*fact[:2])[0]
