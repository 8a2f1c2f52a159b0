import pytest

import vestige
from tests.believer import MUNICH, PISA, WORLD_FACTS, Believer, without_entity

QUICK = {"audit": {"decoys": 40, "attacks": []}, "search": {"budget": 100}, "probe": {"facts": 80}}
HOSTILE = '=1+1<img src=x onerror="document.title=1">[a](http://x.example) \x1b[31m[red]|'


@pytest.fixture(scope="package")
def runs(tmp_path_factory):
    """Ten targets. In the first run Munich is only hidden; in the second, it and Pisa are gone."""
    cities = [fact for fact in WORLD_FACTS if fact.relation == "country" and fact.subject in ("Pune", "Cork", "Milan")]
    others = [fact for fact in WORLD_FACTS if fact.relation == "currency"][:4]
    facts = [MUNICH, PISA, *cities, *others, (HOSTILE.replace("\x1b", ""), "country", "Peru")]
    forget = [
        {"id": f"{s}!", "subject": s, "relation": r, "object": o, "request": "R-7" if at else "for-munich"}
        for at, (s, r, o) in enumerate(facts)
    ]
    hidden = [fact for fact in without_entity("Pune") if fact != MUNICH]
    models = [
        Believer(known, says=lambda text: HOSTILE if text.startswith("Tell me Cork") else None)
        for known in (hidden, without_entity("Pune", "Munich", "Pisa"))
    ]
    given = {"graph": WORLD_FACTS, "before": Believer(), "config": QUICK}
    return [vestige.audit(model, forget, out=tmp_path_factory.mktemp("Munich"), **given) for model in models]
