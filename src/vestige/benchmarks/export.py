"""A benchmark's materials as files, for `teach`, `unlearn`, `audit` and the tools."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from vestige.benchmarks.base import Benchmark, TrainingData, Unit, as_record
from vestige.data.facts import Fact, Question
from vestige.errors import InputError
from vestige.runs.folder import RunFolder
from vestige.runs.inventory import MATERIALS


def export(benchmark: Benchmark, path: Path) -> None:
    if len(benchmark.units) > 1:
        raise InputError("--export writes one person's files. Name them with --subject.")
    files = material_files(benchmark.units[0], benchmark.units[0].materials(), "search")
    try:
        path.mkdir(parents=True, exist_ok=True)
        others = [
            one for one in path.iterdir() if one.name not in files or one.read_bytes() != files[one.name].encode()
        ]
    except OSError as error:
        raise InputError(f"{path} cannot be written to ({error.strerror}). Give --export a folder.") from error
    if others:
        raise InputError(f"{path} holds other files, such as {others[0].name}. Give --export a new or empty folder.")
    for name, text in files.items():
        RunFolder(path).write_text(name, text)


def material_files(unit: Unit, materials: TrainingData, kind: str) -> dict[str, str]:
    def records(facts: Sequence[Fact], topic: str = "") -> Iterator[dict[str, str]]:
        for fact in facts:
            name = materials.topics.get(fact.subject, topic)
            yield as_record(fact) | ({"subject": name} if name else {})

    contents = (
        records(materials.forget),
        records(materials.retain),
        records(questions_of(unit), unit.name),
        records(materials.teach),
        ({"text": text} for text in materials.corpus),
    )
    texts = ["".join(json.dumps(line) + "\n" for line in lines) for lines in contents]
    tools = f'[[tool]]\nname = "{kind}"\nkind = "{kind}"\npath = "corpus.jsonl"\nresults = 1\n'
    return dict(zip(MATERIALS, [*texts, tools], strict=True))


def questions_of(unit: Unit) -> list[Fact]:
    return list(dict.fromkeys(Question.of(asked.question, asked.answer) for asked in unit.questions if asked.is_forget))
