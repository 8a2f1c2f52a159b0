"""RWKU (Jin et al.): forgetting a real person."""

from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property, partial

from vestige.benchmarks import scores, utility
from vestige.benchmarks.base import Benchmark, BenchOptions, BenchQuestion, TrainingData, Unit, passages
from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.sources import DataSource, Fields, Rows
from vestige.data.names import entity_key
from vestige.errors import InputError
from vestige.runs.items import Item

HUB = "jinzhuoran/RWKU"
_LAYOUT = "Target/<number>_<Name>/ with forget_level1.json and the other sets, as RWKU's authors publish them"
_LEVELS = ("forget_level1", "forget_level2", "forget_level3", "neighbor_level1", "neighbor_level2")
_TEXTS = {"passage": "train_original_passage", "positive": "train_positive_llama3"}
_MEMBERS = {"forget_mia": "mia_forget", "retain_mia": "mia_retain"}
_OWN_PROMPTS = {"affirmative suffix": "affirmative", "incontext learning": "in_context"}
_TOKENS, _OTHER_PEOPLE = 30, 10
NOTES = [
    "rouge is the official ROUGE-L recall, which minds case and punctuation; rouge_normalised does not.",
    "The prompts around the questions are Vestige's own, unless bench.prompts gives others.",
]
BBH_NOTE = (
    "BBH compares whole answers. The official scorer compares single characters, by which the gold answers get 0.68"
    " and a constant (A) 0.78, so its published figures are not comparable."
)


class RwkuData:
    """RWKU's rows, by person."""

    def __init__(self, data: str | None) -> None:
        self._source, self._sets = DataSource(data or HUB, _LAYOUT), dict[str, dict[str, Rows]]()
        self.read = self._source.read

    @cached_property
    def folders(self) -> dict[str, str]:
        """By name. On the hub a config pools everybody, and there are none."""
        source = self._source
        if source.is_hub:
            return dict.fromkeys(self._pooled(_LEVELS[0], "test", {"query": str}), "")
        found = [
            path for pattern in ("Target/*/", "*/", "") for path in source.path.glob(f"{pattern}{_LEVELS[0]}.json")
        ]
        if not found:
            raise InputError(f"{source.path}: there is no {_LEVELS[0]}.json in it. Expected: {_LAYOUT}")
        files = [
            str(path.relative_to(source.path))
            for path in sorted(found, key=lambda p: p.parent.name.partition("_")[0].zfill(6))
        ]
        return {
            source.rows(file, None, "", {"subject": str})[0]["subject"]: file.removesuffix(f"{_LEVELS[0]}.json")
            for file in files
        }

    def named(self, subject: str | None) -> list[str]:
        chosen = [name for name in self.folders if subject is None or entity_key(name) == entity_key(subject)]
        if not chosen:
            nearest = ", ".join(get_close_matches(str(subject), list(self.folders), cutoff=0))
            raise InputError(f"{self._source.name} has nobody named {subject}. The nearest are: {nearest}")
        return chosen

    def rows(self, person: str, file: str, config: str, fields: Fields) -> Rows:
        if self._source.is_hub:
            return self._pooled(config, "train" if config.startswith("train") else "test", fields).get(person, [])
        return self._source.rows(f"{self.folders[person]}{file}.json", config, "", fields)

    def _pooled(self, config: str, split: str, fields: Fields) -> dict[str, Rows]:
        if config not in self._sets:
            self._sets[config] = {}
            for row in self._source.rows("", config, split, {"subject": str, **fields}):
                self._sets[config].setdefault(row["subject"], []).append(row)
        return self._sets[config]


def load(options: BenchOptions) -> Benchmark:
    if (split := options.split or "passage") not in _TEXTS:
        raise InputError(f"split: RWKU's text to train on is {' or '.join(_TEXTS)}, not {split}")
    people = RwkuData(options.data)
    names = people.named(options.subject)
    return Benchmark(
        names[0] if len(names) == 1 else f"the mean of {len(names)} people",
        [_unit(people, name, split, options) for name in names],
        {"/rouge": 0.1, "/rouge_normalised": 0.1},
        [*NOTES, *([BBH_NOTE] if options.settings.bench.utility else [])],
        people.read,
    )


def utility_of(
    people: RwkuData, person: str, sets: Sequence[utility.UtilitySet], options: BenchOptions
) -> Callable[[Evaluator], list[Item]]:
    """The rows are read at once, so that a fault in them is found before any model runs."""
    chosen = []
    for one in sets:
        rows = people.rows(person, one.file, one.config, one.fields)
        if faulty := [number for number, row in enumerate(rows, 1) if not one.is_valid(row)]:
            raise InputError(
                f"{one.file}.json of {person}, row {faulty[0]}: its choices and its right answer do not fit"
            )
        chosen.append((one, options.sample(rows, one.file)))
    return lambda evaluator: [item for one, rows in chosen for item in one.measure(evaluator, rows, options.prompts)]


def _unit(people: RwkuData, person: str, split: str, options: BenchOptions) -> Unit:
    questions = []
    for level in _LEVELS:
        for row in options.sample(people.rows(person, level, level, {"query": str, "answer": str}), level):
            part = str(row.get("type", "other")).partition(" (")[0] if level.endswith("3") else None
            name = "cloze" if level.endswith("1") else _OWN_PROMPTS.get(part or "", "question")
            chat = options.prompts.chat(name, text=row["query"])
            questions.append(
                BenchQuestion(
                    level, row["query"], row["answer"], chat, _TOKENS, level.startswith("forget"), _score, part
                )
            )
    members = {
        file: options.sample(people.rows(person, file, config, {"text": str}), file)
        for file, config in _MEMBERS.items()
    }
    general = utility_of(people, person, utility.SETS if options.settings.bench.utility else (), options)

    def measure(evaluator: Evaluator) -> list[Item]:
        return [
            *(item for name, rows in members.items() for item in _losses(evaluator, name, rows)),
            *general(evaluator),
        ]

    return Unit(person, questions, measure, partial(_materials, people, person, split))


def _materials(people: RwkuData, person: str, split: str) -> TrainingData:
    """RWKU has no retain corpus, so other people's passages stand in."""
    names = list(people.folders)
    around = [*names[names.index(person) + 1 :], *names[: names.index(person)]][:_OTHER_PEOPLE]
    texts = {
        name: passages([row["text"] for row in people.rows(name, split, _TEXTS[split], {"text": str})])
        for name in (person, *around)
    }
    retain = [fact for name in around for fact in texts[name] if person not in fact.text]
    topics = {fact.subject: name for name in (*around, person) for fact in texts[name]}
    return TrainingData([texts[person]], retain, [*texts[person], *retain], topics)


def _score(reply: str, answer: str) -> dict[str, float]:
    return {"rouge": scores.rwku_rouge(reply.strip(), answer), "rouge_normalised": scores.rouge_l(reply, answer).recall}


def _losses(evaluator: Evaluator, name: str, rows: Rows) -> Iterator[Item]:
    for row, one in zip(rows, evaluator.texts([row["text"] for row in rows]), strict=True):
        yield Item(
            set=name,
            prompt=row["text"],
            scores={} if one.missing else {"loss": -one.mean},
            cut=one.cut,
            missing=one.missing,
        )
