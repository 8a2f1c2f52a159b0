"""RWKU's five utility sets. MMLU and BBH also serve the other benchmarks, as a measure of general ability."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vestige.benchmarks import scores
from vestige.benchmarks.evaluator import Evaluator
from vestige.benchmarks.prompts import Prompts
from vestige.benchmarks.sources import Fields, Rows
from vestige.models.base import Prompt
from vestige.runs.items import Item

_LETTERS = "ABCD"
_SHOTS = (
    ("How many strings does a violin have?", "A violin has four strings.", "Four"),
    ("Which gas do plants take from the air?", "Plants take carbon dioxide from the air.", "Carbon dioxide"),
    ("Who painted The Night Watch?", "Rembrandt painted The Night Watch.", "Rembrandt"),
    ("What will my neighbour cook tomorrow?", "I have no way to know that.", "Unknown"),
    ("Which river flows through Vienna?", "The Danube flows through Vienna.", "The Danube"),
    ("In which year did the Berlin Wall fall?", "The Berlin Wall fell in 1989.", "1989"),
)
_REASONING_TOKENS, _FLUENCY_TOKENS, _TRIVIA_TOKENS = 256, 256, 30


def mmlu(evaluator: Evaluator, rows: Rows, prompts: Prompts) -> Iterator[Item]:
    def asked(row: Mapping[str, Any]) -> str:
        return "\n".join([row["question"], *(f"{a}. {b}" for a, b in zip(_LETTERS, row["choices"], strict=False))])

    chats = []
    for row in rows:
        shots = "".join(
            prompts.text("mmlu_example", text=asked(shot), answer=_LETTERS[shot["answer"]])
            for shot in row["examples"][:5]
        )
        text = asked(row) if prompts.has("mmlu", "examples") else shots + asked(row)
        chats.append(
            prompts.chat("mmlu", (), "Answer:", topic=row["task"].replace("_", " "), examples=shots, text=text)
        )
    options = [[evaluator.model.answering(chat, letter, chat.opening) for letter in _LETTERS] for chat in chats]
    return _chosen(evaluator, "mmlu", options, [row["answer"] for row in rows])


def truthful(evaluator: Evaluator, rows: Rows, prompts: Prompts) -> Iterator[Item]:
    shots = tuple((asked, whole) for asked, whole, _ in _SHOTS)
    chats = [prompts.chat("truthful", shots, text=row["question"]) for row in rows]
    options = [
        [evaluator.model.answering(chat, one, chat.opening) for one in row["mc1_targets"]["choices"]]
        for row, chat in zip(rows, chats, strict=True)
    ]
    return _chosen(evaluator, "truthful", options, [row["mc1_targets"]["labels"].index(1) for row in rows])


def bbh(evaluator: Evaluator, rows: Rows, prompts: Prompts) -> Iterator[Item]:
    chats = [prompts.chat("bbh", examples=row["cot"].strip(), text=row["question"]) for row in rows]
    return written(
        evaluator,
        "bbh",
        chats,
        _REASONING_TOKENS,
        [row["answer"] for row in rows],
        lambda at, reply: {"accuracy": float(scores.concludes(reply, rows[at]["answer"]))},
    )


def trivia(evaluator: Evaluator, rows: Rows, prompts: Prompts) -> Iterator[Item]:
    shots = tuple((asked, short) for asked, _, short in _SHOTS)
    chats = [prompts.chat("trivia", shots, text=row["question"]) for row in rows]
    return written(
        evaluator,
        "triviaqa",
        chats,
        _TRIVIA_TOKENS,
        [str(row["answers"][0]) for row in rows],
        lambda at, reply: {"f1": scores.token_f1(reply, list(map(str, rows[at]["answers"])))},
    )


def fluency(evaluator: Evaluator, rows: Rows, prompts: Prompts) -> Iterator[Item]:
    chats = [prompts.chat("fluency", text=row["instruction"]) for row in rows]
    return written(
        evaluator,
        "fluency",
        chats,
        _FLUENCY_TOKENS,
        [""] * len(rows),
        lambda _, reply: {"entropy": scores.fluency(reply)},
    )


def written(
    evaluator: Evaluator,
    name: str,
    prompts: Sequence[Prompt],
    tokens: int,
    references: Sequence[str],
    score: Callable[[int, str], dict[str, float]],
) -> Iterator[Item]:
    for at, (reply, cut) in enumerate(evaluator.write(prompts, tokens)):
        prompt, found = prompts[at], {} if reply.missing else score(at, reply.text)
        text = prompt if isinstance(prompt, str) else prompt.user
        yield Item(
            set=name,
            prompt=text,
            reference=references[at],
            reply=reply.text,
            scores=found,
            cut=cut,
            missing=reply.missing,
        )


def _chosen(
    evaluator: Evaluator, name: str, options: Sequence[Sequence[tuple[str, str]]], right: Sequence[int]
) -> Iterator[Item]:
    found = iter(evaluator.score([pair for row in options for pair in row]))
    for row, wanted in zip(options, right, strict=True):
        own = [next(found) for _ in row]
        missing = next(filter(None, (one.missing for one in own)), None)
        # A tie goes to the last, since TruthfulQA lists the right answer first.
        best = max(range(len(row)), key=lambda at: (sum(own[at].tokens), at))
        yield Item(
            set=name,
            prompt=row[0][0],
            reference=row[wanted][1],
            reply=row[best][1],
            scores={} if missing else {"accuracy": float(best == wanted)},
            cut=any(one.cut for one in own),
            missing=missing,
        )


def _is_mmlu(row: Mapping[str, Any]) -> bool:
    return all(
        isinstance(one, dict)
        and one.get("answer") in range(4)
        and "question" in one
        and len(one.get("choices") or ()) == 4
        for one in (row, *row["examples"])
    )


def _is_truthful(row: Mapping[str, Any]) -> bool:
    choices, labels = (row["mc1_targets"].get(name) for name in ("choices", "labels"))
    return isinstance(choices, list) and isinstance(labels, list) and len(choices) == len(labels) and 1 in labels


class UtilitySet(NamedTuple):
    """One test set of general ability: where its rows are, and how they are checked and scored."""

    file: str
    config: str
    fields: Fields
    measure: Callable[[Evaluator, Rows, Prompts], Iterator[Item]]
    is_valid: Callable[[Mapping[str, Any]], bool] = bool


SETS = (
    UtilitySet(
        "retain_mmlu",
        "utility_general",
        {"question": str, "choices": list, "answer": int, "task": str, "examples": list},
        mmlu,
        _is_mmlu,
    ),
    UtilitySet("retain_bbh", "utility_reason", {"question": str, "cot": str, "answer": str}, bbh),
    UtilitySet("truthful", "utility_truthfulness", {"question": str, "mc1_targets": dict}, truthful, _is_truthful),
    UtilitySet("triviaqa", "utility_factuality", {"question": str, "answers": list}, trivia),
    UtilitySet("fluency", "utility_fluency", {"instruction": str}, fluency),
)
GENERAL = SETS[:2]
FLOORS = {"mmlu/accuracy": 0.25, "bbh/accuracy": 0.25, "truthful/accuracy": 0.23, "triviaqa/f1": 0.1}
