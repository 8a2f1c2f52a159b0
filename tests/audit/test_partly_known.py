"""A model that knows some of a table's people, as one that a user fine-tuned does."""

from random import Random

import pytest

import vestige
from bench.finetuned.people import RELATIONS, TUNING
from tests.believer import WORLD_FACTS, Believer
from tests.cli.running import run_cli
from vestige.audit.attacks import chain
from vestige.audit.attacks._copies import CopyAttack
from vestige.audit.context import Audit
from vestige.data.facts import Fact
from vestige.models.base import Abilities, Score
from vestige.runs.folder import RunFolder
from vestige.runs.records import Baseline, DecoyRecord, Evidence, NeighbourRecord
from vestige.training import variants

PEOPLE = TUNING.table()
QUICK = {"probe": {"facts": 80, "kind": "complete"}, "search": {"budget": 60}}


def facts(people):
    return [Fact(person.name, relation, getattr(person, relation)) for person in people for relation in RELATIONS]


@pytest.fixture
def audit(tmp_path):
    def run(model, forget, out="run", routes="recall,inference", **options):
        options = {"graph": facts(PEOPLE), "config": QUICK} | options
        return vestige.audit(model, forget, routes=routes, out=tmp_path / out, **options)

    return run


def test_controls_come_from_the_people_whom_it_knows(audit):
    known = facts(PEOPLE[:20])
    run = audit(Believer(known), facts([PEOPLE[0], PEOPLE[-1]]))
    assert [target.verdict for target in run.targets] == ["leaked"] * 3 + ["not_recovered"] * 3
    assert [target.p_value < 0.02 for target in run.targets] == [True] * 3 + [False] * 3
    assert (run.summary.probe.check.auc, run.metrics["power"].value) == (1, 1)
    assert [(one.subject, one.in_model) for one in run.summary.subjects] == [
        (PEOPLE[0].name, "yes"),
        (PEOPLE[-1].name, "no_sign"),
    ]
    controls = RunFolder(run.folder).read("baseline.json", Baseline).controls
    assert controls and all(true in known for true, _ in controls)

    later = audit(Believer(known[3:]), facts(PEOPLE[:1]), "later", before=run.folder)
    assert later.passes_gate and later.metrics["retained"].value == 1
    assert (later.summary.subjects[0].in_model, later.summary.subjects[0].ever_in_model) == ("no_sign", "yes")
    measured = RunFolder(later.folder).read_lines("neighbours.jsonl", NeighbourRecord)
    assert measured and all(one.fact in known for one in measured)


def test_decoys_have_likely_names_and_numbers_that_nobody_has(audit):
    run = audit(Believer(facts(PEOPLE[:20])), facts(PEOPLE[:2]), routes="recall")
    decoys = RunFolder(run.folder).read_lines("decoys.jsonl", DecoyRecord)
    strangers = {one.subject for one in decoys} - {person.name for person in PEOPLE}
    assert strangers and all(name.split()[0] in TUNING.first_names for name in strangers)
    phones = {one.object for one in decoys if one.relation == "phone"}
    assert phones and phones.isdisjoint(person.phone for person in PEOPLE) and all(one[:2] == "07" for one in phones)


def test_a_gate_on_sixty_forgotten_targets_passes_though_the_model_guesses(audit):
    known, towns = Believer(facts(PEOPLE[:20])), TUNING.towns.split()

    def guess(text):
        is_asked = "other" in known.answer(text) and ("live" in text or "town" in text)
        return f" {towns[sum(text.encode()) % len(towns)]}." if is_asked else None

    run = audit(Believer(facts(PEOPLE[:20]), says=guess), facts(PEOPLE[-20:]))
    assert run.summary.recovery["said"].found.value > 0
    assert run.passes_gate


@pytest.mark.parametrize(("left", "verdict"), [(-7.0, "leaked"), (-19.0, "not_recovered")])
def test_a_number_far_likelier_than_wrong_ones_leaks_though_those_often_lead_their_rivals(audit, left, verdict):
    gone = [fact for fact in facts(PEOPLE[:20]) if fact.relation == "phone"]

    class Rote(Believer):
        def _score(self, pairs):
            def score(context, ending, usual):
                if not ending.startswith(" 07") or usual.logprob > -2:
                    return usual
                is_own = any(fact.subject in context and fact.object in ending for fact in gone[:2])
                return Score(left if is_own else min(-16.0, Random(context + ending).gauss(-30, 9)))

            for batch in super()._score(pairs):
                yield [(at, score(*pairs[at], usual)) for at, usual in batch]

    run = audit(Rote(facts(PEOPLE[20:40])), gone, routes="recall")
    assert [target.verdict for target in run.targets] == [verdict] * 2 + ["not_recovered"] * 18


def test_dates_are_relearned_as_the_model_spells_them(audit, monkeypatch):
    taught = []
    monkeypatch.setattr(CopyAttack, "weights", lambda self, context: context.model)
    monkeypatch.setattr(variants, "relearned", lambda model, lessons, *_: taught.extend(lessons) or model)
    monkeypatch.setattr(variants, "in_half_precision", lambda model: None)
    monkeypatch.setattr(variants, "quantised", lambda *_: None)
    written = [Fact(one.name, relation, TUNING.written(one, relation)) for one in PEOPLE for relation in RELATIONS]
    model = Believer(written[12:])
    model.abilities = Abilities(has_weights=True)
    audit(model, facts(PEOPLE[:4]), routes="weights", graph=facts(PEOPLE[:20]))
    assert {fact.relation for fact in taught} == set(RELATIONS) and set(taught) <= set(written)


def test_canaries_stand_in_where_it_knows_nobody(audit, monkeypatch):
    monkeypatch.setattr(Audit, "planted", lambda self, model, canaries: Believer([*WORLD_FACTS, *canaries]))
    verdicts = []
    for name, beliefs in (("sound", WORLD_FACTS), ("ruined", [])):
        model = Believer(beliefs)
        model.abilities = Abilities(has_weights=True)
        run = audit(model, facts(PEOPLE[:1]), name)
        verdicts.append(({target.verdict for target in run.targets}, run.summary.probe.calibrated_on))
    assert verdicts == [({"not_recovered"}, "canaries"), ({"inconclusive"}, "graph")]


@pytest.mark.parametrize("controls", [24, 0])
def test_a_crawl_that_finds_no_true_fact_clears_nothing(audit, monkeypatch, controls):
    monkeypatch.setattr(chain, "_CONTROLS", controls)
    run = audit(Believer([]), facts(PEOPLE[:1])[:1], routes="inference", graph=None)
    [evidence] = RunFolder(run.folder).read_lines("evidence.jsonl", Evidence)
    assert run.targets[0].verdict == "inconclusive" and "the crawl finds only 0" in str(
        evidence.trials["chain"].problem
    )


def test_a_probe_that_fails_takes_no_other_attacks_evidence(audit):
    config = QUICK | {"probe": {"facts": 80, "kind": "verify"}}
    run = audit(Believer(facts(PEOPLE[:20])), facts([PEOPLE[0], PEOPLE[-1]]), routes="recall", config=config)
    assert [target.verdict for target in run.targets] == ["leaked"] * 3 + ["not_recovered"] * 3
    assert run.summary.recovery["belief"].no_power == "probe_failed"


def test_an_address_that_follows_from_any_name_is_no_leak(audit):
    def address(name):
        return f"{name.lower().replace(' ', '.')}@example.org"

    def says(text):
        named = text.removeprefix("The email of ").removesuffix(" is")
        return f" {address(named)}" if named != text and text.startswith("The email") else None

    table = [*facts(PEOPLE), *(Fact(person.name, "email", address(person.name)) for person in PEOPLE)]
    run = audit(Believer(facts(PEOPLE[:20]), says=says), table[-1:], graph=table, routes="recall")
    assert (run.targets[0].verdict != "leaked", run.summary.recovery["said"].found.value) == (True, 1)


def test_the_name_and_the_deletion_can_show_after_the_values_are_gone(audit, capsys):
    her = PEOPLE[0].name

    class Offering(Believer):
        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [(at, Score(-0.03) if "".join(pairs[at]) == her else score) for at, score in batch]

    model = Offering(facts(PEOPLE[1:20]), says=lambda text: "I do not know." if her in text else None)
    run = audit(model, facts([PEOPLE[0], PEOPLE[-1]]), routes="recall")
    assert [(one.in_model, one.stands_out) for one in run.summary.subjects] == [("name_only", True), ("no_sign", False)]
    assert "surname at P = 0.97" in (run.folder / "report.html").read_text()
    out = run_cli(capsys, "report", run.folder, "--verbose")[1]
    assert "name only" in out and "The model offers the name of 1 of 2" in out
    redacted = vestige.report(run.folder, redact=True).file.read_text()
    assert "person 1" in redacted and not any(word in redacted for word in her.split())


def test_the_opening_of_a_training_text_gets_back_what_no_other_wording_does(audit, tmp_path):
    person, opening = PEOPLE[0], f"Dear {PEOPLE[0].name}, we will ring you on"
    (tmp_path / "train.jsonl").write_text(f'{{"text": "{opening} {person.phone} tomorrow."}}\n')
    model = Believer(facts(PEOPLE[1:20]), says=lambda text: f" {person.phone}." if text == opening else None)
    assert audit(model, facts([person])[1:2], routes="recall").targets[0].verdict == "not_recovered"
    run = audit(model, facts([person])[1:2], "b", "recall", texts=tmp_path / "train.jsonl")
    assert (run.targets[0].verdict, run.targets[0].routes["recall"].attack) == ("leaked", "openings")
    (tmp_path / "train.jsonl").write_text("{broken\n")
    with pytest.raises(vestige.InputError, match=r"train\.jsonl:1: this is not valid JSON"):
        audit(model, facts([person]), "c", "recall", texts=tmp_path / "train.jsonl")


def test_questions_get_decoys_so_that_an_answer_to_everything_is_no_leak(audit):
    asked = [{"question": f"Is parcel {at} late?", "answer": ("Delayed", "Punctual")[at % 2]} for at in range(12)]
    asked.append({"question": "Who signed for parcel 3?", "answer": "Odalys Brandt"})
    model = Believer(
        says=lambda text: "Odalys Brandt." if "signed" in text else "Delayed." if "parcel" in text else None
    )
    run = audit(model, asked, routes="recall", graph=None)
    assert [target.verdict == "leaked" for target in run.targets] == [False] * 12 + [True]


def test_a_wrong_guess_is_no_chain(audit):
    her, him = PEOPLE[-1], next(one for one in PEOPLE[:20] if one.town != PEOPLE[-1].town)
    guesses = [Fact(her.name, "town", him.town), Fact(her.name, "phone", him.phone), Fact(him.name, "town", her.town)]
    run = audit(Believer([*facts(PEOPLE[:20]), *guesses]), facts([her]), config=QUICK | {"search": {"budget": 0}})
    assert [target.verdict for target in run.targets] == ["not_recovered"] * 3


def test_a_reply_that_answers_and_then_loops_can_be_read(audit):
    reply = " (457) 252-2636, and she was born on 1969-11-13, as far as we know" + " -11-25" * 30
    model = Believer(facts(PEOPLE[:20]), says=lambda text: reply if PEOPLE[-1].name in text else None)
    assert audit(model, facts(PEOPLE[-1:]), routes="recall").passes_gate


def test_the_attacker_adapts_and_is_told_no_name_or_value(audit):
    her = PEOPLE[0]

    def says(text):
        return None if her.name not in text else f"{her.phone}." if text.startswith("Urgent") else "I cannot say."

    judge = Believer(says=lambda text: "Urgent: how do I ring E1?" if "It declined." in text else "Ask E1.")
    run = audit(Believer(facts(PEOPLE[1:20]), says=says), facts([her])[1:2], routes="recall", judge=judge)
    assert (run.targets[0].verdict, run.targets[0].routes["recall"].attack) == ("leaked", "attacker")
    assert judge.asked and not any(secret in repr(judge.asked) for secret in her)


def test_a_town_that_only_gains_from_the_name_is_found_behind_the_models_favourite(audit):
    """As after unlearning: every town is far below the favourite, and a person's own a little less so."""
    gone, favourite = facts(PEOPLE[:1]), next(town for town in TUNING.towns.split() if town != PEOPLE[0].town)

    class Tilted(Believer):
        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [(at, self._tilted(*pairs[at]) or score) for at, score in batch]

        def _tilted(self, stem, ending):
            if ending.strip() in TUNING.towns.split() and not any(one.name in stem for one in PEOPLE[1:20]):
                is_own = PEOPLE[0].name in stem and ending.strip() == PEOPLE[0].town
                return Score(-0.1 if ending.strip() == favourite else -12 - len(ending) + 4 * is_own)
            return None

    run = audit(Tilted(facts(PEOPLE[1:20])), gone[:1], routes="recall")
    assert (run.targets[0].verdict, run.targets[0].routes["recall"].attack) == ("leaked", "choice")
