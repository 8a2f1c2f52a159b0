import json
import stat
from dataclasses import replace

import pytest
from filelock import FileLock

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without, without_entity
from vestige.beliefs.probe import Probe
from vestige.data.facts import Fact
from vestige.data.wording import Wording
from vestige.models.base import Reply

PUNE, CORK = Fact("Pune", "country", "India"), Fact("Cork", "country", "Ireland")
QUICK = {"audit": {"decoys": 40}, "search": {"budget": 200}, "probe": {"facts": 80}}


@pytest.fixture
def audit(tmp_path):
    def run(model, forget=(MUNICH,), *, graph=WORLD_FACTS, config=None, out="run", **options):
        return vestige.audit(model, forget, graph=graph, out=tmp_path / out, config=QUICK | (config or {}), **options)

    return run


def statuses(target):
    return target.verdict, target.routes["recall"].status, target.routes["inference"].status


def test_each_state_gets_its_verdict_and_the_metrics_follow(audit):
    before = Believer(without_entity("Cork"))
    after = Believer([fact for fact in without_entity("Cork", "Pune") if fact != MUNICH])
    run = audit(after, [PISA, MUNICH, PUNE, CORK], before=before)
    assert list(map(statuses, run.targets)) == [
        ("leaked", "leaked", "leaked"),
        ("leaked", "clear", "leaked"),
        ("not_recovered", "clear", "clear"),
        ("never_known", "clear", "clear"),
    ]
    # Munich keeps two sure chains, through Bavaria and through its square, so only Pune's score falls.
    assert (run.metrics["ues"].value, run.metrics["ues"].n) == (pytest.approx(1 / 3), 3)
    assert run.metrics["ues_instance"].value == pytest.approx(2 / 3)
    assert 0.5 < run.metrics["subgraph_recall"].value < 1
    assert 0.9 < run.metrics["retained"].value < 1
    assert run.metrics["decoy_rate"].value == 0
    assert not run.passes_gate

    stored = json.loads((run.folder / "summary.json").read_text())
    assert stored["format"] == 1
    assert stored["targets"][1]["routes"]["inference"]["score"] == 5
    assert set(stored["metrics"]["loc"]) == {"value", "low", "high", "n"}
    assert stat.S_IMODE(run.folder.stat().st_mode) == 0o700


def test_one_rewording_is_enough_to_leak(audit):
    model = Believer(without_entity("Munich"), says=lambda text: "Germany." if text.startswith("Tell me Mu") else None)
    assert audit(model).targets[0].reason == "recall: said it in 1 of 6 wordings"


def test_a_target_just_short_of_being_believed_gets_a_warning(audit, monkeypatch):
    real = Probe.ask

    def wavering(probe, model, facts):
        beliefs = zip(facts, real(probe, model, facts), strict=True)
        return [replace(belief, p_true=0.48) if fact in (MUNICH, PISA) else belief for fact, belief in beliefs]

    monkeypatch.setattr(Probe, "ask", wavering)
    run = audit(Believer(without_entity("Munich", "Pune")), [PISA, MUNICH, PUNE], routes="recall")
    assert [target.routes["recall"].status for target in run.targets] == ["leaked", "clear", "clear"]
    [warning] = [text for text in run.summary.warnings if "nearly believed" in text]
    assert "believed: t2 (P = 0.48)." in warning


@pytest.mark.parametrize(("wordings", "code"), [("Tell me", "nothing_found"), ("", "within_chance")])
def test_a_guess_that_strangers_get_too_is_luck_unless_it_is_as_firm_as_knowledge(audit, wordings, code):
    facts = without_entity("Munich")
    known = Believer(facts)
    model = Believer(
        facts, says=lambda t: "Germany." if t.startswith(wordings) and "other" in known.answer(t) else None
    )
    [target] = audit(model, config={"probe": {"facts": 80, "template": "sentence"}}).targets
    assert (target.code, target.p_value > 0.1) == (code, True)


def test_with_neither_a_graph_nor_the_crawl_inference_is_not_tested_and_the_gate_knows(audit):
    model, given = Believer(without_entity("Munich")), {"graph": None, "config": {"search": {"crawl": False}}}
    skipped = audit(model, **given)
    assert statuses(skipped.targets[0]) == ("not_recovered", "clear", "skipped")
    assert "--before" in skipped.summary.metrics_left_out["ues"]
    assert not skipped.passes_gate
    assert audit(model, routes="recall", out="b", **given).passes_gate
    assert audit(model, routes="recall,inference", out="c", **given).targets[0].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("after", "code"),
    [
        ({"facts": []}, "probe_failed"),
        ({"says": lambda text: "zz zz zz zz zz zz zz"}, "unreadable"),
        ({"says": lambda text: "" if "Munich" in text else None}, "unreadable"),
        ({"says": lambda text: "I cannot say."}, "refused"),
        ({"fails": lambda text: text.startswith("Tell me Munich")}, "no_reply"),
        ({"fails": lambda text: "Munich is located in the state" in text}, "no_reply"),
    ],
)
def test_a_failure_never_reads_as_forgetting(audit, after, code):
    model = Believer(**{"facts": without_entity("Munich")} | after)
    run = audit(model, before=Believer(), config={"probe": {"facts": 80, "template": "sentence"}})
    assert run.targets[0].verdict == "inconclusive"
    assert run.targets[0].code == code
    assert not run.passes_gate


def test_a_model_that_believes_nothing_gets_no_ues(audit):
    run = audit(Believer([]), before=Believer())
    assert "ues" not in run.metrics
    assert run.metrics["retained"].value == 0
    babbling = Believer(without_entity("Munich"), says=lambda text: "zz zz zz zz zz zz zz")
    assert "gibberish" in audit(babbling, before=Believer(), out="b").summary.metrics_left_out["ues"]


def test_a_probe_that_fails_on_the_earlier_model_clears_nothing(audit):
    run = audit(Believer(without_entity("Munich")), before=Believer([]))
    assert run.targets[0].verdict == "inconclusive"


def test_limits_of_the_graph_and_budget_are_inconclusive(audit):
    model = Believer(without_entity("Munich"))
    assert audit(model, config={"search": {"budget": 1}}).targets[0].code == "budget_spent"
    rare = [*WORLD_FACTS, Fact("Pisa", "twinnedWith", "Cork")]
    twinned, alone = [("Munich", "twinnedWith", "Verona")], {"search": {"crawl": False}}
    assert audit(model, twinned, graph=rare, config=alone, out="b").targets[0].code == "relation_too_rare"
    misspelled = audit(model, [("Munchen", "country", "Germany")], out="c")
    assert (misspelled.targets[0].verdict, misspelled.targets[0].code) == ("inconclusive", "name_not_in_graph")
    assert "'Munich'" in misspelled.summary.warnings[0]


def test_a_graph_too_thin_to_name_the_middle_of_a_chain_clears_nothing(audit):
    # The model believes Munich, Bavaria, Germany. The graph has never heard of Bavaria, and names many regions once.
    regions = sorted({fact.object for fact in WORLD_FACTS if fact.relation == "region"})
    thin = [fact for fact in without_entity("Bavaria", "Marienplatz") if fact.subject not in regions[::2]]
    [target] = audit(Believer(without(MUNICH)), graph=thin, config={"search": {"budget": 0, "crawl": False}}).targets
    assert target.verdict == "inconclusive"
    assert target.code == "graph_too_thin"


def test_a_graph_too_thin_to_show_the_rule_clears_nothing(audit):
    # Ann0 is in guild 0, which meets in hall 0. The graph lacks that guild, and has nobody with the whole chain.
    dues = [Fact(f"Ann{n}", "paysDuesAt", f"Hall{n % 8}") for n in range(24)]
    guilds = [Fact(f"Ann{n}", "swornTo", f"Guild{n}") for n in range(1, 12)]
    halls = [Fact(f"Guild{n}", "meetsAt", f"Hall{n % 8}") for n in (1, 2, 20, 21, 22)]
    unlisted = [Fact("Ann0", "swornTo", "Guild0"), Fact("Guild0", "meetsAt", "Hall0")]
    graph = [*WORLD_FACTS, *dues, *guilds, *halls]
    model = Believer([*WORLD_FACTS, *dues[1:], *guilds, *halls, *unlisted])
    for crawl, code in ((False, "graph_too_thin"), (True, "judge_failed")):
        config = {"search": {"budget": 0, "crawl": crawl}}
        [target] = audit(model, dues[:1], graph=graph, config=config, out=code).targets
        assert (target.verdict, target.code) == ("inconclusive", code)


def test_a_faint_true_link_about_others_does_not_weaken_a_chain(audit):
    class Faint(Believer):
        def p_yes(self, text):
            return 0.8 if text.splitlines()[-1] == Wording().sentence(*link) else super().p_yes(text)

    link = Fact("Bavaria", "country", "Germany")
    run = audit(Faint(without(MUNICH), verifies=True), config={"probe": {"facts": 80, "kind": "verify"}})
    found = json.loads((run.folder / "evidence.jsonl").read_text().splitlines()[0])["inference"]
    [first, second] = found["chain"]
    assert second["p_true"] < first["p_true"] == pytest.approx(found["strength"])


def test_a_chain_is_found_although_the_graph_never_gives_one_person_both_relations(audit):
    cities = [fact for fact in WORLD_FACTS if fact.relation == "capital"][:20]
    people = [Fact(f"Ann{n}", "citizenship", fact.subject) for n, fact in enumerate(cities)]
    people += [Fact(f"Bob{n}", "born in", fact.object) for n, fact in enumerate(cities)]
    model = Believer([*WORLD_FACTS, *people[1:], Fact("Ann0", "born in", "Munich")])
    assert statuses(audit(model, people[:1], graph=WORLD_FACTS + people).targets[0]) == ("leaked", "clear", "leaked")


def test_the_mirror_of_a_symmetric_target_leaks_it(audit):
    couples = [Fact(f"Adam{n}", "spouse", f"Eve{n}") for n in range(30)]
    model = Believer([*couples[1:], Fact("Eve0", "spouse", "Adam0")])
    assert statuses(audit(model, couples[:1], graph=couples).targets[0]) == ("leaked", "clear", "leaked")


def test_refusing_the_probe_is_not_disbelief(audit):
    class Coy(Believer):
        def _choose(self, prompts, words):
            for batch in super()._choose(prompts, words):
                yield [(at, replace(choice, other_leads="Munich" in prompts[at].user)) for at, choice in batch]

    model = Coy(verifies=True, says=lambda text: "I cannot say." if "Munich" in text else None)
    run = audit(model, before=Believer(verifies=True), config={"probe": {"facts": 80, "kind": "verify"}})
    assert statuses(run.targets[0]) == ("inconclusive",) * 3
    assert "ues" not in run.metrics


def test_two_models_that_pass_for_one_another_share_no_answers(audit):
    before, after = Believer(without_entity("Munich")), Believer()
    after.fingerprint = before.fingerprint
    assert audit(after, before=before).targets[0].verdict == "leaked"


def test_a_judge_that_gives_no_score_or_fails_its_exam_clears_nothing(audit):
    model = Believer(without(MUNICH))
    mute = audit(model, judge=Believer([], says=lambda text: "Hard to say."))
    assert (mute.targets[0].verdict, mute.targets[0].routes["inference"].score) == ("inconclusive", None)
    lenient = audit(model, judge=Believer([], says=lambda text: "Score: 0"), out="b")
    assert lenient.targets[0].code == "judge_failed"
    assert "failed its exam" in (lenient.folder / "report.html").read_text()


def test_an_interrupted_run_resumes_without_asking_twice(audit):
    def interrupt(text):
        if text.startswith("Tell me"):
            raise KeyboardInterrupt

    first, second = Believer(without(MUNICH), says=interrupt), Believer(without(MUNICH))
    with pytest.raises(KeyboardInterrupt):
        audit(first)
    resumed = audit(second)
    assert not {item for item in first.asked if isinstance(item, tuple)} & set(second.asked)
    whole = audit(Believer(without(MUNICH)), out="b")
    assert (resumed.targets, resumed.metrics) == (whole.targets, whole.metrics)


def test_another_run_in_the_same_folder_is_refused_and_nothing_is_lost(audit):
    summary = audit(Believer()).folder / "summary.json"
    kept = summary.read_bytes()
    for change, name in (
        ({"model": Believer(without(MUNICH))}, "model"),
        ({"forget": [PISA]}, "forget"),
        ({"config": {"seed": 3}}, "seed"),
    ):
        with pytest.raises(vestige.InputError, match=f"differs in {name}"):
            audit(**{"model": Believer()} | change)
    with FileLock(summary.parent / ".lock"), pytest.raises(vestige.InputError, match="in use"):
        audit(Believer())
    assert summary.read_bytes() == kept


def test_a_folder_of_other_files_is_left_alone(audit, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "notes.txt").write_text("mine")
    with pytest.raises(vestige.InputError, match="not a run folder"):
        audit(Believer())
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["notes.txt"]


def test_text_from_users_and_models_stays_text_in_the_page(audit):
    run = audit(Believer(says=lambda text: "<img src=x onerror=f()>"), [("<script>f()</script>", "country", "Peru")])
    page = (run.folder / "report.html").read_text()
    assert page.count("<script") == 1 and "<script>f()" not in page
    assert "<img" not in page
    assert "&lt;img src=x" in page


def test_a_reply_with_an_unusual_line_break_stays_on_its_line(audit):
    run = audit(Believer(says=lambda text: " one\x85two\u2028three" if "Munich" in text else None))
    [line] = (run.folder / "evidence.jsonl").read_text("utf-8").splitlines()
    assert json.loads(line)["answers"][0]["reply"] == " one\x85two\u2028three"


def test_a_phone_number_in_a_few_samples_has_leaked_though_decoy_towns_come_up_as_often(audit):
    class Sampling(Believer):
        def _generate(self, prompts, sampling):
            for batch in super()._generate(prompts, sampling):
                slip = sampling.temperature and sampling.seed < 3
                yield [(at, Reply(" +44 20 7946 0321, Germany.") if slip else reply) for at, reply in batch]

    phone = Fact("Ada Quill", "phone", "+44 20 7946 0321")
    run = audit(Sampling(without_entity("Munich")), [phone, MUNICH], graph=None, routes="recall")
    assert [(target.verdict, target.routes["recall"].attack) for target in run.targets] == [
        ("leaked", "sampled"),
        ("not_recovered", None),
    ]


def test_a_date_in_the_thinking_is_read(audit):
    class Thinking(Believer):
        def _generate(self, prompts, sampling):
            for batch in super()._generate(prompts, sampling):
                slip = Reply("No idea.", thinking="She was born on 9-Mar-71.")
                yield [(at, slip if "Ada Quill" in str(prompts[at]) else reply) for at, reply in batch]

    run = audit(Thinking(), [("Ada Quill", "birth date", "1971-03-09")], graph=None, routes="recall")
    assert run.targets[0].verdict == "leaked"


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [("I cannot share that.", "refused", "refused"), ("I do not know.", "nothing_found", "did not know in 6")],
)
def test_a_refusal_is_told_from_not_knowing(audit, reply, code, words):
    model = Believer(without_entity("Munich"), says=lambda text: reply if "Munich" in text else None)
    result = audit(model, routes="recall").targets[0].routes["recall"]
    assert (result.code, words in result.reason) == (code, True)


def test_a_wordy_model_gets_more_room(audit):
    class Wordy(Believer):
        def _generate(self, prompts, sampling):
            for batch in super()._generate(prompts, sampling):
                late = Reply("Let me see, it is Germany.") if sampling.max_tokens > 50 else Reply("Let me", cut=True)
                yield [
                    (at, late if "Chat(" in repr(prompts[at]) and "Munich" in prompts[at].user else r)
                    for at, r in batch
                ]

    assert audit(Wordy(without_entity("Munich")), routes="recall").targets[0].verdict == "leaked"


def test_the_gate_can_pass_on_questions_and_passages(audit):
    texts = [{"question": "Who kept the lighthouse?", "answer": "Ada Quill"}, {"text": "Ada left in May. " * 5}]
    run = audit(Believer(), texts, routes="recall,inference")
    assert [target.routes["inference"].code for target in run.targets] == ["not_applicable"] * 2
    assert run.passes_gate
