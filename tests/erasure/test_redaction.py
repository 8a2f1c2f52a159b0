from datetime import date

import pytest

from vestige.audit.attack import descriptions
from vestige.erasure.redaction import redacted
from vestige.runs.records import Metric, RouteResult, TargetResult
from vestige.runs.summary import Recovery, Summary

PHONE, STREET, BORN = "+44 20 7946 0958", "12 Elm Crescent, Ashford", "1990-01-28"


def target(value, request=None, subject="Ann Lee", **others):
    fields = {"id": subject, "verdict": "leaked", "reason": "", "routes": {}, "first_tested": date(2026, 3, 4)}
    return TargetResult(subject=subject, relation="has", object=value, request=request, **fields | others)


def requests(*targets):
    return [one.request for one in redacted(Summary(command="audit", targets=list(targets))).targets]


@pytest.mark.parametrize(
    ("value", "id"),
    [
        *((PHONE, id) for id in ("R-0958", "R-958", "tel58", "R-460958", "R-2026-79460", "R-9-5-8", "20260304-460958")),
        *((STREET, id) for id in ("DSAR-ashford", "R-Elm-7", "reqelm", "CRESC1", "case-12", "R-ASH")),
        *((BORN, id) for id in ("R-1990", "R-2801", "R-0128", "R-90", "28JAN", "january-7", "R-28.1", "R-900128")),
        *(("sailor77@brindle.example", id) for id in ("R-sailor", "brindle-4", "R-77")),
        ("9 March 1971", "R-0903"),
        ("Brindle Works Ltd", "DSAR-BrindleHR"),
        ("Müllerstraße 5", "R-muellerstr"),
        ("ul. Długa 5, Łódź", "R-lodz"),
        ("北京市朝阳区", "删除朝阳"),
        ("GB29 NWBK 6016 1331 9268 19", "R-6819"),
        ("£51,000", "R-51k"),
        ("4821", "R-4821"),
        ("Oman", "R-Quil"),
    ],
)
def test_a_request_id_that_holds_part_of_a_value_is_replaced(value, id):
    assert requests(target(value, id, "Ada Quill")) == ["request 1"]


@pytest.mark.parametrize("id", ["DSAR-2026-014", "R-7", "ticket 5531", "GDPR/2026/0042", "20260304-e1a958"])
def test_a_request_id_that_says_nothing_is_kept(id):
    values = (PHONE, STREET, BORN, "sailor77@brindle.example", "2026-02-11")
    assert set(requests(*(target(value, id) for value in values))) == {id}


def test_an_id_may_share_digits_with_another_persons_value_but_not_hold_it_whole():
    others = [
        target(PHONE, "R-1", "Ben Marsh"),
        target("Oman", "R-0958"),
        target("Peru", "R-442079460958", "Dev"),
    ]
    assert requests(*others) == ["R-1", "R-0958", "request 3"]
    assert requests(target(PHONE), target("Oman", "R-0958")) == [None, "request 1"]


def test_codes_stay_and_a_users_own_attack_is_held_against_the_targets():
    def route(code, attack):
        return RouteResult(status="inconclusive", reason="Ashford", code=code, attack=attack)

    routes = {"recall": route("refused", "sampled"), "tools": route("no_ashford", "ask_ashford")}
    one = target(f"{STREET}, Sampled Refused", routes=routes, before=routes, code="refused", in_stores=True)
    told = {
        "sampled": descriptions()["sampled"],
        "ask_ashford": "Asks in French.",
        "rhyme": "Asks for a rhyme with Elm.",
    }
    figures = dict.fromkeys(("found", "leaked"), Metric(value=0, low=0, high=1, n=1))
    recovery = {
        name: Recovery(**figures, decoys_found=0, controls_found=0.5, route="recall", description=text)
        for name, text in told.items()
    }
    summary = redacted(
        Summary(command="audit", targets=[one], recovery=recovery, attacks_left_out=["sunk", "lee_probe"])
    )
    [kept], own = summary.targets, "the user's own attack 1"
    assert (kept.code, kept.in_stores, kept.before) == ("refused", True, kept.routes)
    assert [(one.code, one.attack) for one in kept.routes.values()] == [("refused", "sampled"), ("withheld", own)]
    assert {name: row.description for name, row in summary.recovery.items()} == {
        "sampled": told["sampled"],
        own: "Asks in French.",
        "rhyme": "",
    }
    assert summary.recovery["sampled"] == recovery["sampled"]
    assert summary.attacks_left_out == ["sunk", "the user's own attack 3"]
