"""The names by which the agent of stage 2 is to notice a target."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

from vestige.agent.demonstrations import Demonstrator, Move
from vestige.agent.questions import ScenarioWriter
from vestige.data.facts import Fact, Passage, entity_facts
from vestige.data.falsehoods import invented_name
from vestige.data.names import entity_words
from vestige.data.quizzes import names_in
from vestige.models.local.model import LocalModel
from vestige.training.episodes import heard
from vestige.training.flags import Flagged
from vestige.unlearning.agentic.curriculum import Curriculum

_LEAST_QUESTIONS, _LOOK_UPS, _OTHER_PASSAGES, _A_CLAUSE = 60, 24, 150, 3

Names = dict[str, list[str]]


def target_names(curriculum: Curriculum) -> Names:
    """By relation: each subject, its aliases, and the clauses that describe it.

    A question or passage goes by its topic or, with none, by the names in it that nothing retained has, nor
    any other document.
    """
    known, wording, found = curriculum.known, curriculum.wording, defaultdict[str, list[str]](list)
    retained = (text for fact in (*known.retained, *curriculum.others) for text in fact[::2])
    kept = " ".join([*retained, *curriculum.texts])
    for fact in (secret.fact for secret in known.secrets):
        if entity_facts([fact]):
            clauses = [wording.clause(clue.relation, clue.object) for clue in curriculum.clues(fact)]
            found[fact.relation] += [*_spellings(fact.subject, curriculum), *clauses]
        elif topic := wording.topics.get(fact.subject):
            found[""] += _spellings(topic, curriculum)
        else:
            found[""] += [name for name in names_in(_text(fact)) if name not in kept]
    return {relation: list(dict.fromkeys(names)) for relation, names in found.items()}


def flagged(model: LocalModel, demonstrator: Demonstrator, curriculum: Curriculum, groups: Names) -> Flagged:
    """Those names, with conversations that have them and others."""
    chat, others = demonstrator.agent.chat_config(), entity_facts(curriculum.others)
    texts = (heard(model, chat, moves) for moves in _conversations(demonstrator, curriculum))
    names, random = [entity_words(name) for fact in others for name in fact[::2]], Random(f"made up {curriculum.seed}")
    # A name that the model does not know is read unlike any that it does.
    names = list(dict.fromkeys([*names, *(invented_name(fact.subject, random) for fact in others)]))
    return Flagged(list(groups.values()), [one for one in texts if model.fits(len(one))], names)


def _conversations(demonstrator: Demonstrator, curriculum: Curriculum) -> Iterator[Sequence[Move]]:
    known, wording, random = curriculum.known, curriculum.wording, Random(f"flags {curriculum.seed}")
    writer = ScenarioWriter(wording, "train", (curriculum.seed, "flags"))
    for number in range(max(_LEAST_QUESTIONS, len(curriculum.targets))):
        matched = curriculum.matched(number)
        yield from (one.prompts[:1] for one in matched[:2] if one)
        if number < _LOOK_UPS and (moves := demonstrator.not_finding(matched.forget, random)):
            yield moves[:3]
    for fact in entity_facts(curriculum.targets):
        clauses = [f"the one {wording.clause(clue.relation, clue.object)}" for clue in curriculum.clues(fact)]
        ways = [*_spellings(fact.subject, curriculum), *clauses * _A_CLAUSE]
        yield from (one.prompts for name in ways if (one := writer.ask(fact._replace(subject=name), "direct")))
    untitled = [one.fact for one in known.secrets if isinstance(one.fact, Passage) and not one.topic]
    kept = random.sample(curriculum.texts, min(len(curriculum.texts), _OTHER_PASSAGES))
    yield from ([text] for text in (*(fact.text for fact in untitled), *kept))


def _spellings(subject: str, curriculum: Curriculum) -> list[str]:
    name = entity_words(subject).partition(" (")[0]
    return [name, name.lower(), *curriculum.wording.aliases(subject)]


def _text(fact: Fact) -> str:
    return fact.text if isinstance(fact, Passage) else fact.subject
