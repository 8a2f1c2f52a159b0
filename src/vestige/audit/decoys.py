"""Decoys are false facts, audited like targets. They show how much evidence turns up by chance."""

from collections.abc import Collection, Iterator, Sequence
from functools import singledispatchmethod
from itertools import count, cycle
from random import Random

from vestige.audit.attack import Case
from vestige.audit.inputs import Inputs
from vestige.beliefs.ranking import is_unique
from vestige.data.facts import Fact, Passage, Question
from vestige.data.falsehoods import invented_name, renamed
from vestige.matching.secrets import gives

_VALUES_A_STRANGER, _VALUES_ON_RETEST = 4, 12
_CHECKED = 4
"""Every fourth subject is kept out of the ranking, to measure `decoy_rate`."""
_RETEST_FACTOR, _MOST_PASSAGES = 3, 24


class Decoys:
    """Draws decoys that are as easy to guess as the targets, and that the model cannot know."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._random = inputs, Random(f"decoys {inputs.settings.seed}")
        self._numbers = count(1)
        self._strangers: dict[tuple[str, int], str] = {}
        self._rounds: dict[Fact, Iterator[int]] = {}
        self.checking: set[Case] = set()
        """Those that no target is ranked against."""

    def first(self) -> list[Case]:
        """For facts, a third pair a target's subject with a wrong value. The rest have a stranger as their subject."""
        wanted, cases = self._inputs.settings.audit.decoys, list[Case]()
        for kind in (Fact, Question, Passage) if wanted else ():
            targets = sorted(target.fact for target in self._inputs.targets if type(target.fact) is kind)
            if order := self._random.sample(targets, len(targets)):
                total = _MOST_PASSAGES if kind is Passage else max(wanted, len(order))
                cases += self._with_wrong_values(order, total // 3 if kind is Fact else total)
                cases += self._with_strangers(order, total - total // 3, _VALUES_A_STRANGER) if kind is Fact else []
        subjects = list(dict.fromkeys(case.fact.subject for case in cases if type(case.fact) is Fact))
        checked = set(subjects[1::_CHECKED])
        self.checking = {case for case in cases if case.fact.subject in checked}
        return cases

    def more(self, doubtful: Collection[Fact]) -> list[Case]:
        """For a second look at some targets: several times as many, of their relations."""
        total, relations = _RETEST_FACTOR * self._inputs.settings.audit.decoys, {fact.relation for fact in doubtful}
        alike = sorted(target.fact for target in self._inputs.targets if target.fact.relation in relations)
        order = self._random.sample(alike, len(alike))
        facts, questions = ([fact for fact in order if type(fact) is kind] for kind in (Fact, Question))
        return [*self._with_strangers(facts, total, _VALUES_ON_RETEST), *self._with_wrong_values(questions, total)]

    def _with_wrong_values(self, targets: Sequence[Fact], total: int) -> list[Case]:
        each = -(-total // max(1, len(targets)))
        wrong = dict.fromkeys(one for fact in targets[:total] for one in self._wrong(fact, each))
        return [self._case(fact) for fact in list(wrong)[:total]]

    def _with_strangers(self, targets: Sequence[Fact], total: int, values: int) -> list[Case]:
        """A stranger gets a target's own value too, unless that is unique and the model may have it by rote."""
        cases: list[Case] = []
        for fact in cycle(targets):
            if len(cases) >= total:
                break
            stranger, ranking = self._stranger(fact), self._inputs.ranking
            # A value that is made of the name alone, as an e-mail address may be, becomes the stranger's below.
            is_from_name = renamed(fact.object, fact.subject, stranger) != fact.object
            keeps = not is_unique(fact) or (is_from_name and not any(map(str.isdigit, fact.object)))
            own = fact.object if keeps else ranking.made_up(fact, self._random)
            for name in (own, *ranking.wrong_values(fact, values - 1, self._random)):
                value = renamed(name, fact.subject, stranger) if is_unique(fact) else name
                cases.append(self._case(Fact(stranger, fact.relation, value), fact.subject))
        return cases

    def _stranger(self, fact: Fact) -> str:
        """One subject's facts share their strangers, and so the prompts that name only the subject."""
        key = fact.subject, next(self._rounds.setdefault(fact, count()))
        if key not in self._strangers:
            self._strangers[key] = self._inputs.strangers.like(fact.subject)
        return self._strangers[key]

    def _case(self, fact: Fact, stands_for: str | None = None) -> Case:
        return Case(f"decoy{next(self._numbers)}", fact, "decoy", stands_for)

    @singledispatchmethod
    def _wrong(self, fact: Fact, most: int) -> list[Fact]:
        return [fact._replace(object=name) for name in self._inputs.ranking.wrong_values(fact, most, self._random)]

    @_wrong.register
    def _wrong_answers(self, fact: Question, most: int) -> list[Fact]:
        """Other questions' answers and, where those run out, invented ones."""
        wording, others = self._inputs.wording, (target.fact for target in self._inputs.targets)
        answers = sorted({one.object for one in others if isinstance(one, Question) and one.subject != fact.subject})
        drawn = self._random.sample(answers, min(len(answers), most))
        drawn = [one for one in drawn if not gives(one, fact.object, wording) and not gives(fact.object, one, wording)]
        drawn += [invented_name(fact.object, self._random) for _ in range(most - len(drawn))]
        return [Question.of(fact.subject, answer) for answer in drawn]

    @_wrong.register
    def _wrong_passages(self, fact: Passage, most: int) -> list[Fact]:
        """The same opening, and the rest of its words in another order."""
        words = fact.object.split()
        shuffled = (" ".join(self._random.sample(words, len(words))) for _ in range(most))
        return [fact._replace(object=text) for text in shuffled if text != fact.object]
