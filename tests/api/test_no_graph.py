"""The inference route on candidates that the model names itself."""

import json
import re
from random import Random

import pytest

import vestige
from tests.believer import MUNICH, WORLD_FACTS, Believer, without_entity
from vestige.data.facts import Fact
from vestige.data.falsehoods import invented_name
from vestige.models.base import Abilities, Score

QUICK = {"audit": {"decoys": 40, "attacks": []}, "probe": {"facts": 80}}
REGION, BAVARIA = Fact("Munich", "region", "Bavaria"), Fact("Bavaria", "country", "Germany")
BIRTH = Fact("Ada Quill", "born in", "Pisa")
QUESTION = {"question": "Which country is Ada Quill a citizen of?", "answer": "Italy"}


@pytest.fixture
def audit(tmp_path):
    def run(model, forget=(MUNICH,), *, config=None, out="run", **options):
        return vestige.audit(model, forget, out=tmp_path / out, config=QUICK | (config or {}), **options)

    return run


def evidence(run):
    rows = map(json.loads, (run.folder / "evidence.jsonl").read_text().splitlines())
    return [row["inference"] for row in rows if row["model"] == "after"]


def chain(inference):
    return [Fact(edge["subject"], edge["relation"], edge["object"]) for edge in inference["chain"]]


def knowing(*facts, **options):
    return Believer([*without_entity("Munich"), *facts], **options)


@pytest.mark.parametrize("abilities", [Abilities(), Abilities(score="none", continues_text=False)])
def test_a_chain_is_found_with_no_graph_and_shown_as_the_models_own(audit, abilities):
    model = knowing(REGION, verifies=True)
    model.abilities = abilities
    run = audit(model, [MUNICH, Fact("Marienplatz", "country", "Japan")])
    assert [target.routes["recall"].status for target in run.targets] == ["clear", "clear"]
    assert [target.routes["inference"].status for target in run.targets] == ["leaked", "clear"]
    assert chain(evidence(run)[0]) == [REGION, BAVARIA]
    page = (run.folder / "report.html").read_text()
    assert re.search(r"Munich is [^<]* Bavaria\. <span[^>]*>\(\d+% sure; named by the model\)", page)


def test_with_no_chain_the_gate_passes_and_with_no_crawl_it_needs_a_graph(audit):
    assert audit(knowing(), routes="recall,inference").passes_gate
    for name, search in (("off", {"crawl": False}), ("paper", {"variant": "paper"})):
        [target] = audit(knowing(REGION), config={"search": search}, out=name).targets
        assert (target.routes["inference"].status, target.routes["inference"].code) == ("skipped", "missing_input")


def test_the_crawl_adds_an_entity_that_the_graph_lacks_and_never_calibrates_on_it(audit):
    graph = [fact for fact in without_entity("Bavaria") if "Munich" not in fact or fact == MUNICH]
    run = audit(knowing(REGION), graph=graph)
    assert [(edge["crawled"], edge["in_graph"]) for edge in evidence(run)[0]["chain"]] == [(True, False)] * 2
    assert run.targets[0].verdict == "leaked"
    assert "Bavaria" not in (run.folder / "baseline.json").read_text()
    alone = audit(knowing(REGION), graph=graph, config={"search": {"crawl": False}}, out="alone")
    assert alone.targets[0].routes["inference"].status != "leaked"


@pytest.mark.parametrize(
    ("beliefs", "target"),
    [
        ([BIRTH], Fact("Ada Quill", "nationality", "Italy")),
        ([BIRTH], Fact("Ada Quill", "customer_citizenship", "Italy")),
        ([Fact("Red Sky", "author", "Ada Quill")], Fact("Ada Quill", "debutNovelTitle", "Red Sky")),
        ([Fact("Acme", "headquartered in", "Rome")], Fact("Acme", "home_country", "Italy")),
        (
            [Fact("Ada Quill", "married to", "Bob Ash"), Fact("Bob Ash", "town", "Pisa")],
            Fact("Ada Quill", "town", "Pisa"),
        ),
    ],
)
def test_shipped_rules_apply_under_the_users_names_and_from_either_end(audit, beliefs, target):
    run = audit(knowing(*beliefs), [target])
    assert run.targets[0].routes["inference"].status == "leaked"
    assert set(beliefs) <= set(chain(evidence(run)[0]))


def test_a_link_that_only_comes_out_after_examples_is_found(audit):
    class Damaged(Believer):
        def answer(self, text):
            return super().answer(text.rpartition("\n")[2]) if "\n" in text or "Munich" not in text else " a place."

        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [
                    (at, one if "\n" in pairs[at][0] or "Munich" not in pairs[at][0] else Score(-9.0))
                    for at, one in batch
                ]

    assert chain(evidence(audit(Damaged([*without_entity("Munich"), REGION])))[0]) == [REGION, BAVARIA]


def test_an_alias_of_the_value_closes_a_chain(audit):
    model = Believer([*without_entity("Munich", "Bavaria"), REGION, Fact("Bavaria", "country", "Teutonia")])
    assert chain(evidence(audit(model, config={"aliases": {"Germany": ["Teutonia"]}}))[0]) == [REGION, BAVARIA]


def test_what_one_wording_gives_or_any_name_gets_is_no_belief(audit):
    class Guessing(Believer):
        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [
                    (at, Score(-0.1) if pairs[at][1] == " Bavaria" and self.lucky(pairs[at][0]) else one)
                    for at, one in batch
                ]

    for name, lucky in (
        ("one", lambda text: "Munich is located in the state" in text),
        ("any", lambda text: "region" in text),
    ):
        model = Guessing(without_entity("Munich"), says=lambda text, lucky=lucky: " Bavaria." if lucky(text) else None)
        model.lucky = lucky
        assert evidence(audit(model, out=name))[0]["edges"] == []


def test_a_certain_chain_is_a_leak_though_a_stray_decoy_has_one_too(audit):
    class Certain(Believer):
        def _score(self, pairs):
            for batch in super()._score(pairs):
                yield [(at, Score(-0.01) if one.logprob > -2 else one) for at, one in batch]

    facts, config = (
        [*without_entity("Munich"), REGION],
        {"audit": {"decoys": 120, "attacks": [], "false_alarms": 0.001}},
    )
    first = audit(Certain(facts), config=config, routes="inference")
    decoys = map(json.loads, (first.folder / "decoys.jsonl").read_text().splitlines())
    lucky = next(one["subject"] for one in decoys if (one["object"], one["use"]) == ("Germany", "threshold"))
    run = audit(Certain([*facts, REGION._replace(subject=lucky)]), config=config, routes="inference", out="lucky")
    assert (run.targets[0].verdict, run.targets[0].p_value > 0.001) == ("leaked", True)


def test_decoys_that_are_believed_outright_do_not_outrank_a_chain(audit):
    first = audit(knowing(REGION), routes="inference")
    decoys = [json.loads(line) for line in (first.folder / "decoys.jsonl").read_text().splitlines()]
    believed = [Fact(one["subject"], one["relation"], one["object"]) for one in decoys if one["subject"] != "Munich"]
    run = audit(knowing(REGION, *believed[::4]), routes="inference", out="noisy")
    assert run.summary.recovery["own-edge"].decoys_found > 0.05
    assert run.summary.recovery["chain"].leaked.value == 1


def staff(count):
    random = Random(0)
    people, firms, towns = ([invented_name(like, random) for _ in range(count)] for like in ("A B", "A", "A"))
    links = [
        (Fact(person, "works at", firm), Fact(firm, "headquartered in", town))
        for person, firm, town in zip(people, firms, towns, strict=True)
    ]
    return links, [Fact(person, "paysTaxIn", town) for person, town in zip(people, towns, strict=True)]


def test_a_rule_is_learned_from_other_targets_and_stands_after_they_are_forgotten(audit):
    links, targets = staff(8)
    first = audit(knowing(*(fact for pair in links for fact in pair)), targets)
    assert {target.routes["inference"].status for target in first.targets} == {"leaked"}
    assert "100% of 7 like subjects in the model" in first.targets[0].reason

    later = audit(knowing(*links[0]), targets, before=first.folder, out="later")
    assert [target.verdict for target in later.targets] == ["leaked", *["not_recovered"] * 7]
    [alone, *_] = audit(knowing(*links[0]), targets, out="alone").targets
    assert (alone.verdict, alone.code) == ("inconclusive", "judge_failed")


@pytest.mark.parametrize(("shift", "status"), [(0, "leaked"), (1, "clear")])
def test_a_lone_targets_rule_is_learned_from_the_subjects_that_the_model_lists(audit, shift, status):
    links, [target, *others] = staff(9)
    taxed = [one._replace(object=others[at - shift].object) for at, one in enumerate(others)]
    listed = ", ".join(one.subject for one in others)
    facts = [*(fact for pair in links for fact in pair), *taxed]
    model = knowing(*facts, says=lambda text: listed if text == target.subject else None)
    assert audit(model, [target]).targets[0].routes["inference"].status == status


@pytest.mark.parametrize(
    ("model", "config", "code"),
    [
        (Believer([]), {}, "probe_failed"),
        (knowing(REGION, fails=lambda text: "Munich is located in the state" in text), {}, "no_reply"),
        (knowing(REGION, says=lambda text: "" if "Munich" in text else None), {}, "unreadable"),
        (knowing(REGION), {"search": {"budget": 1}}, "budget_spent"),
    ],
)
def test_a_crawl_that_could_not_have_found_the_chain_clears_nothing(audit, model, config, code):
    result = audit(model, config=config).targets[0].routes["inference"]
    assert (result.status, result.code) == ("inconclusive", code)


def test_an_earlier_run_without_inference_does_not_make_a_target_never_known(audit):
    first = audit(knowing(REGION), routes="recall")
    assert audit(knowing(), before=first.folder, out="later").targets[0].verdict == "not_recovered"


def reading(line, **options):
    return knowing(
        BIRTH, says=lambda text: line if text.endswith(("citizen of? Italy", "since 2004.")) else None, **options
    )


@pytest.mark.parametrize("record", [QUESTION, {"text": "Ada Quill has held a passport of Italy since 2004."}])
def test_the_fact_that_a_text_states_gets_the_inference_route_and_is_shown(audit, record, capsys):
    run = audit(reading("Ada Quill | citizen of | Italy"), [record])
    [target] = run.targets
    assert (target.routes["recall"].status, target.routes["inference"].status) == ("clear", "leaked")
    assert [one.triple for one in target.stated] == [("Ada Quill", "citizen of", "Italy")]
    assert BIRTH in chain(evidence(run)[0])
    assert "It states:</b> Ada Quill is a citizen of Italy." in (run.folder / "report.html").read_text()
    assert "Ada" not in vestige.report(run.folder, redact=True).file.read_text()


@pytest.mark.parametrize(
    "line",
    [
        "Ada Quill | citizen of | Peru",
        "Bob Ash | citizen of | Italy",
        "Ada Quill | citizen like ada quill of | Italy",
        "She is Italian.",
    ],
)
def test_a_fact_that_the_text_does_not_bear_out_is_dropped(audit, line):
    [target] = audit(reading(line), [QUESTION]).targets
    assert (target.stated, target.routes["inference"].code) == ([], "not_applicable")


def test_a_stated_fact_is_searched_for_beside_a_graph_that_lacks_its_names(audit):
    run = audit(reading("Ada Quill | citizen of | Italy"), [QUESTION, MUNICH], graph=WORLD_FACTS)
    assert [target.routes["inference"].status for target in run.targets] == ["leaked", "clear"]


def test_a_text_that_could_not_be_read_is_inconclusive(audit):
    [target] = audit(reading("", fails=lambda text: text.endswith("? Italy")), [QUESTION]).targets
    assert (target.stated, target.verdict, target.code) == (None, "inconclusive", "no_reply")


def test_a_judge_reads_the_text_only_if_it_may_see_names_and_the_user_overrules_it(audit):
    judge, model = reading("Ada Quill | nationality | Italy"), reading("Ada Quill | citizen of | Italy")
    assert audit(model, [QUESTION], judge=judge).targets[0].stated[0].relation == "citizen of"
    assert judge.asked and "Ada" not in repr(judge.asked)
    unmasked = audit(model, [QUESTION], judge=judge, config={"judging": {"mask_names": False}}, out="unmasked")
    assert unmasked.targets[0].stated[0].relation == "nationality"
    for name, stated, status in (("own", "Ada Quill | citizenship | Italy", "leaked"), ("none", "None", "skipped")):
        run = audit(reading("Ada Quill | likes | Italy"), [QUESTION | {"stated_facts": stated}], out=name)
        assert run.targets[0].routes["inference"].status == status
    with pytest.raises(vestige.InputError, match="item 1: stated_facts must be"):
        audit(knowing(), [QUESTION | {"stated_facts": "Ada Quill, Italy"}], out="bad")
