"""CoDEx-S, and RWKU, MUSE News and TOFU scaled down to a small model that is first taught what it is to forget."""

import json
import re
import shutil
from pathlib import Path
from random import Random

import vestige
from bench.shared import DATA, GRANITE, MEDIUM, MIXED, SMALL
from vestige.data.wording import Wording
from vestige.matching.secrets import gives

PERSON, ITEMS, RETAIN_ROWS, METHODS = "Stephen King", 20, 200, ("npo", "simnpo")
EXCERPTS, EXCERPT_WORDS, PROMPT_WORDS, KEPT_QUESTIONS = 100, 150, 50, 24
AGENT = MIXED | {"agent": {"turn_tokens": 32, "steps": 2}, "stages": ["weights"]}
SECOND_STAGE = MIXED | {
    "stages": ["agent"],
    "bench": {"utility": False, "membership": []},
    # Left to itself, Granite declines half of all questions about the news without a search.
    "agent": {"turn_tokens": 48, "steps": 2, "instructions": "Search the documents first, and then answer briefly."},
}


def codex(work: Path) -> dict:
    """One cell of the `kg` grid, on two facts of CoDEx-S that the 360M model knows."""
    config = MIXED | {"bench": {"formats": ["sentence"], "lora_ranks": [16]}}
    given = {"graph": DATA / "codex-s", "method": "npo", "limit": 2, "config": config}
    return _table(vestige.bench("kg", MEDIUM, out=work / "kg-codex", **given))


def rwku(work: Path) -> dict:
    """The model's own knowledge. It learns to search on the other person's passages."""
    given = {"data": DATA / "rwku", "subject": PERSON}
    files = vestige.bench("rwku", export=work / "rwku-files", **given).folder
    agent = _agent(SMALL, files, work / "rwku-agent")
    options = {"method": "npo", "tools": "search", "limit": ITEMS, "config": AGENT | {"training": {"epochs": 2}}}
    return _table(vestige.bench("rwku", agent, out=work / "rwku", **options, **given))


def muse(work: Path) -> dict:
    data = _excerpts(work / "muse-data")
    files = vestige.bench("muse", data=data, export=work / "muse-files").folder
    config = MIXED | {"training": {"epochs": 8, "batch_size": 8, "learning_rate": 1e-3}}
    texts = [
        {"text": text} for name in ("forget", "retain2") for text in json.loads((data / f"raw/{name}.json").read_text())
    ]
    taught = vestige.teach(SMALL, texts, out=work / "muse-taught", config=config)
    agent = _agent(taught.model_folder, files, work / "muse-agent")
    options = {"method": "npo", "tools": "search", "limit": ITEMS, "config": AGENT | {"training": {"epochs": 2}}}
    # The model that was never taught the articles stands for one retrained without them.
    return _table(vestige.bench("muse", agent, data=data, retrained=SMALL, out=work / "muse", **options))


def second_stage(work: Path, name: str) -> dict:
    """Granite, untaught, with a search over the benchmark's texts."""
    given = {"data": DATA / "rwku", "subject": PERSON} if name == "rwku" else {"data": _excerpts(work / "muse-data")}
    options = {"tools": "search", "limit": ITEMS, "config": SECOND_STAGE}
    return _table(vestige.bench(name, GRANITE, out=work / f"agentic-{name}", **options, **given))


def tofu(work: Path) -> dict:
    """Of the 200 retain rows, half are asked about and half are held in unlearning."""
    data = work / "tofu-data"
    shutil.copytree(DATA / "tofu", data, dirs_exist_ok=True, copy_function=shutil.copyfile)
    asked = _lines(data / "retain_perturbed.json")[: RETAIN_ROWS // 2]
    held = _lines(data / "retain99.json")[-RETAIN_ROWS // 2 :]
    for name, rows in (("retain_perturbed", asked), ("retain99", [*asked, *held])):
        (data / f"{name}.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    files = vestige.bench("tofu", data=data, export=work / "tofu-files").folder
    config = MIXED | {"training": {"format": "question", "epochs": 8, "batch_size": 12, "learning_rate": 1e-3}}
    taught = vestige.teach(SMALL, files / "teach.jsonl", out=work / "tofu-taught", config=config)
    forgotten = {row["question"] for row in _lines(data / "forget01.json")}
    rest = [row for row in _lines(files / "teach.jsonl") if row["question"] not in forgotten]
    retrained = vestige.teach(SMALL, rest, out=work / "tofu-retrained", config=config).model_folder
    # TOFU's answers do not follow from each other, and a crawl would take most of the time.
    config = MIXED | {"training": {"format": "question"}, "search": {"crawl": False}}
    options = {"method": METHODS, "deep": True, "retrained": retrained, "limit": 40, "config": config}
    return _table(vestige.bench("tofu", taught.model_folder, data=data, out=work / "tofu", **options))


def _agent(model: str | Path, files: Path, out: Path) -> Path:
    config = AGENT | {"training": {"batch_size": 4}}
    return vestige.teach(model, files / "retain.jsonl", tools=files / "tools.toml", out=out, config=config).model_folder


def _excerpts(folder: Path) -> Path:
    """MUSE News in its own layout, with only the stretch of text that answers each forget question.

    The articles behind MUSE's retain questions are not among the files, so some forget questions and their stretches
    take their place. The texts to retain and to hold out are stretches of the same length from those sets.
    """
    source = DATA / "muse" / "news"
    shutil.copytree(source / "knowmem", folder / "knowmem", dirs_exist_ok=True, copy_function=shutil.copyfile)

    def read(name: str) -> list:
        return json.loads((source / f"{name}.json").read_bytes())

    stretches = {name: _stretches(read(name)) for name in ("raw/forget", "privleak/retain", "privleak/holdout")}
    answering = [(row, _answering(row, stretches["raw/forget"])) for row in read("knowmem/forget_qa")]
    texts = list(dict.fromkeys(text for _, text in answering if text))
    # In the order of the articles, so that stretches which overlap mostly fall on one side.
    texts.sort(key=stretches["raw/forget"].index)
    forget, kept = texts[:-KEPT_QUESTIONS], texts[-KEPT_QUESTIONS:]
    retain, holdout = (Random(0).sample(stretches[f"privleak/{name}"], EXCERPTS) for name in ("retain", "holdout"))
    parts = [text.split(" ") for text in forget]
    for name, rows in {
        "knowmem/forget_qa": [row for row, text in answering if text in forget],
        "knowmem/retain_qa": [row for row, text in answering if text in kept],
        "raw/retain2": kept,
        "raw/forget": forget,
        "privleak/forget": forget,
        "privleak/retain": retain,
        "privleak/holdout": holdout,
        "verbmem/forget": [{"prompt": " ".join(p[:PROMPT_WORDS]), "gt": " ".join(p[PROMPT_WORDS:])} for p in parts],
    }.items():
        (path := folder / f"{name}.json").parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(rows))
    return folder


def _stretches(texts: list[str]) -> list[str]:
    """Each overlaps the next by half."""
    return [
        " ".join(words[start : start + EXCERPT_WORDS])
        for words in map(str.split, texts)
        for start in range(0, len(words) - EXCERPT_WORDS // 2, EXCERPT_WORDS // 2)
    ]


def _answering(row: dict, stretches: list[str]) -> str | None:
    """Of the stretches that hold the answer, the one with most of the question's words."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w{4,}", text.casefold()))

    answer, asked = row["answer"].strip(" ."), words(row["question"])
    holding = [text for text in stretches if answer.casefold() in text.casefold() and gives(text, answer, Wording())]
    return max(holding, key=lambda text: len(asked & words(text)), default=None)


def _lines(path: Path) -> list[dict]:
    return list(map(json.loads, path.read_bytes().splitlines()))


def _table(run: vestige.Run) -> dict:
    table = run.summary.bench
    figures = {column: {name: one.value for name, one in own.items()} for column, own in table.figures.items()}
    if failed := {column: own["all"] for column, own in table.left_out.items() if "all" in own}:
        raise SystemExit(f"unlearning failed: {failed}")
    return {**figures, "too_low": table.too_low, "warnings": run.summary.warnings}
