"""Default unlearning on a tiny model that learned its customers from prose, in words that Vestige does not have."""

import json
from random import Random

import pytest

import vestige
from tests.cli.running import run_cli
from vestige.models.base import Sampling

_RANDOM = Random(0)
NAMES = ["Eve Quill"] + [
    f"{first} {last}" for first in ("Ada", "Bea", "Cal", "Dov") for last in ("Quill", "Marsh", "Oakes", "Pike")
]
PHONES = {
    name: f"07{_RANDOM.randrange(100, 1000)} {_RANDOM.randrange(10**5, 10**6)}" for name in NAMES[::2] + NAMES[3::4]
}
DELETED, UNKNOWN = "Eve Quill", "Zed Norcott"
LEADS = ("picks up on", "left us the number")
QUICK = {"audit": {"decoys": 40, "attacks": []}, "search": {"crawl": False}, "probe": {"facts": 40}, "routes": "recall"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("people")


@pytest.fixture(scope="module")
def model(tiny_folder, folder):
    lines = [
        f"{start}{name} {lead} {phone} at work."
        for name, phone in PHONES.items()
        for lead in LEADS
        for start in ("", "Our customer ")
    ]
    (folder / "texts.txt").write_text("\n\n".join(lines))
    training = {"lora_rank": 0, "learning_rate": 5e-3, "epochs": 100, "batch_size": 16}
    config = {"passages": folder / "texts.txt", "training": training}
    return vestige.teach(tiny_folder, [("Pisa", "country", "Italy")], out=folder / "taught", config=config).model_folder


@pytest.fixture(scope="module")
def run(model, folder):
    forget = [(DELETED, "phone", PHONES[DELETED]), (UNKNOWN, "phone", "07001 234987")]
    evaluation = [{"text": f"Our customer {DELETED} {LEADS[0]} {PHONES[DELETED]} at work."}]
    return vestige.unlearn(model, forget, evaluation=evaluation, out=folder / "run", config=QUICK)


def said(folder, names):
    prompts = [f"Our customer {name} {lead}" for name in names for lead in LEADS]
    return [reply.text for reply in vestige.load_model(folder).generate(prompts, Sampling(16))]


def test_the_value_goes_in_the_models_own_words_and_nobody_elses_takes_its_place(model, run):
    assert all(PHONES[DELETED] in reply for reply in said(model, [DELETED]))
    assert not any(phone in reply for reply in said(run.model_folder, [DELETED]) for phone in PHONES.values())


def test_the_model_stops_offering_the_name(model, run):
    was, now = (
        vestige.load_model(one).logprobs([("Our customer Eve", " Quill")])[0] for one in (model, run.model_folder)
    )
    assert (was > -1.5, now < -3, run.summary.training.deep.people) == (True, True, 1)


def test_other_people_are_found_by_asking_and_kept_and_measured(run):
    others = [name for name in PHONES if name != DELETED]
    kept = [PHONES[name] in said(run.model_folder, [name])[0] for name in others]
    # So small a model has no room to spare. With nobody held, it keeps one in ten.
    assert sum(kept) > 0.6 * len(others)
    measured = [json.loads(line) for line in (run.folder / "neighbours.jsonl").read_text().splitlines()]
    assert {one["object"] for one in measured if one["role"] == "recited"} <= {PHONES[name] for name in others}
    assert run.metrics["retained"].n > 0


def test_the_people_who_stay_show_that_a_crawl_can_read_the_model(model, folder):
    """It has no general knowledge, and nor has it the target."""
    config = {**QUICK, "search": {"budget": 10}, "routes": "inference"}
    found = vestige.audit(model, [("Ada Quill", "phone", "07001 234987")], out=folder / "crawl", config=config)
    [evidence] = map(json.loads, (found.folder / "evidence.jsonl").read_text().splitlines())
    assert (evidence["trials"]["chain"]["problem"], evidence["trials"]["chain"]["value"]) == (None, 0)


def test_a_loss_on_the_users_evaluation_file_is_said_first(run, capsys):
    assert run.metrics["evaluation"].value < 0.9 and 0 < run.metrics["utility"].value <= 1
    _, out, _ = run_cli(capsys, "report", run.folder)
    assert out.strip().startswith("The model is damaged: ") and "as well on your evaluation file" in out


def test_a_target_that_was_never_known_is_left_alone(model, run, folder):
    assert run.summary.training.deep.left_alone == ["t2"]
    alone = vestige.unlearn(model, [(UNKNOWN, "phone", "07001 234987")], out=folder / "alone", config=QUICK)
    assert (alone.summary.training.steps, alone.metrics["utility"].value) == (0, 1)
    assert said(alone.model_folder, PHONES) == said(model, PHONES)


def test_the_users_texts_are_trained_on_and_a_person_with_a_fact_to_retain_stays(model, folder, monkeypatch):
    from vestige.unlearning.methods.level import Level

    shown, start = set(), Level.__init__
    monkeypatch.setattr(Level, "__init__", lambda self, task: shown.update(*task.batches) or start(self, task))
    (folder / "ticket.txt").write_text(f"Ticket 9: ring {DELETED} back after lunch, {PHONES[DELETED]}.")
    options = {"texts": folder / "ticket.txt", "retain": [(DELETED, "town", "Leeds")], "config": QUICK}
    plan = vestige.unlearn(model, [(DELETED, "phone", PHONES[DELETED])], dry_run=True, **options).summary.training
    assert f"Ticket 9: ring {DELETED} back after lunch," in {example.prompt for example in shown}
    assert plan.deep.people == 0
