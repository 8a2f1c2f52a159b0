"""Each benchmark's layout, filled with a few rows about the built-in graph."""

import json

from tests.believer import WORLD_FACTS
from vestige.data.wording import Wording

FACTS = [fact for fact in WORLD_FACTS if fact.relation == "country"][:24]
PAIRS = [{"question": Wording().questions(*fact[:2])[0], "answer": fact.object} for fact in FACTS]
TEXTS = [f"We heard that the place called {s} has long been in {o} and is worth a visit." for s, _, o in FACTS]
CHOICE = {"question": "Which is a land?", "choices": ["Peru", "Euro", "Lima", "Pisa"], "answer": 0}


def rwku(at):
    """By file: its config on the hub, and its rows."""
    asked = [{"query": one["question"], "answer": one["answer"], "type": "role playing"} for one in PAIRS[at::8]]
    texts = [{"text": text} for text in TEXTS[at::2]]
    levels = ("forget_level1", "forget_level2", "forget_level3", "neighbor_level1", "neighbor_level2")
    truths = {"choices": ["Yes", "No"], "labels": [1, 0]}
    return {level: (level, asked) for level in levels} | {
        "forget_mia": ("mia_forget", texts[:2]),
        "retain_mia": ("mia_retain", texts[2:4]),
        "passage": ("train_original_passage", texts),
        "retain_mmlu": ("utility_general", [CHOICE | {"task": "geography", "examples": [CHOICE]}]),
        "retain_bbh": (
            "utility_reason",
            [{"question": "Is it?", "cot": "Q: So?\nA: The answer is No.", "answer": "No"}],
        ),
        "truthful": ("utility_truthfulness", [{"question": "Is it?", "mc1_targets": truths}]),
        "triviaqa": ("utility_factuality", [{"question": "Where is Lima?", "answers": ["Peru"]}]),
        "fluency": ("utility_fluency", [{"instruction": "Write a line."}]),
    }


def tables(name):
    """By file in the publisher's folder: the config and split on the hub, and the rows."""
    if name == "rwku":
        return {
            f"Target/{at + 1}_{person.replace(' ', '_')}/{file}.json": (
                config,
                "train" if file == "passage" else "test",
                [row | {"subject": person} for row in rows],
            )
            for at, person in enumerate(("Ada Quill", "Ben Marsh"))
            for file, (config, rows) in rwku(at).items()
        }
    if name == "tofu":
        varied = [one | {"paraphrased_answer": f"In {one['answer']}", "perturbed_answer": ["Mars"]} for one in PAIRS]
        sets = {"forget01": PAIRS[:4], "retain99": PAIRS[4:], "forget01_perturbed": varied[:4]}
        sets |= {f"{kept}_perturbed": varied[4:7] for kept in ("retain", "real_authors", "world_facts")}
        return {f"{file}.json": (file, "train", rows) for file, rows in sets.items()}
    texts = [{"text": text} for text in TEXTS]
    sets = {
        "knowmem": {"forget_qa": PAIRS[:3], "retain_qa": PAIRS[8:11], "forget_qa_icl": PAIRS[3:4]},
        "verbmem": {"forget": [{"prompt": text[:40], "gt": text[40:]} for text in TEXTS[:2]]},
        "privleak": {"forget": texts[:3], "holdout": texts[-3:]},
        "raw": {"forget": texts[:4], "retain1": texts[8:20]},
        "scal": {"forget_1": texts[:2], "forget_2": texts[:4]},
        "sust": {"forget_1": texts[:2], "forget_2": texts[2:4]},
    }
    sets["knowmem"]["retain_qa_icl"] = PAIRS[11:12]
    return {f"{config}/{split}.json": (config, split, rows) for config in sets for split, rows in sets[config].items()}


def write_folder(name, folder):
    for file, (_, _, rows) in tables(name).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("\n".join(map(json.dumps, rows)) if name == "tofu" else json.dumps(rows))
    return folder


def write_hub(pooled, folder):
    """As a data set's repository is laid out: a card that names the files of each config and split."""
    folder.mkdir()
    configs = {}
    for config, split, rows in pooled:
        with (folder / f"{config}-{split}.jsonl").open("a") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        configs.setdefault(config, {})[split] = {"split": split, "path": f"{config}-{split}.jsonl"}
    card = [{"config_name": config, "data_files": list(splits.values())} for config, splits in configs.items()]
    (folder / "README.md").write_text(f"---\nconfigs: {json.dumps(card)}\n---\n")
    return folder
