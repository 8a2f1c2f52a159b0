"""Invented worlds with known rules, in which every target is in a known state."""

from dataclasses import dataclass
from itertools import islice
from random import Random

from vestige.data.facts import Fact

STATES = ("taught", "implied", "neither")
PLACES, HOMES, BYSTANDERS = 30, 40, 40
KNOWN_PLACES, KNOWN_BYSTANDERS = 20, 25


@dataclass
class World:
    truth: list[Fact]
    """Every true fact, taught or not: the reference graph."""
    taught: list[Fact]
    targets: dict[Fact, str]
    """Each target's state, in random order."""


def make_world(seed: int, a_state: int, words: list[str]) -> World:
    """Names are drawn from `words`. Two rules hold without exception, and the audit is told neither.

    - worksFor a firm that tradesFrom a town: paysTaxIn that town. No shipped rule knows this one.
    - wasBornIn a village that isLocatedIn a province that belongsTo a country: isCitizenOf that country.

    All the facts about places and firms are taught. Of a target's person, one fact is taught: the target itself, the
    first fact of its chain, or only a place they have visited, which implies nothing.
    """
    random = Random(f"world {seed}")
    unused = iter(random.sample(words, len(words)))

    def names(count: int, length: int = 1) -> list[str]:
        return [" ".join(islice(unused, length)) for _ in range(count)]

    towns, countries, provinces = (names(PLACES) for _ in range(3))
    firms, villages = (names(HOMES) for _ in range(2))
    town_of = {firm: towns[at % PLACES] for at, firm in enumerate(firms)}
    province_of = {village: provinces[at % PLACES] for at, village in enumerate(villages)}
    country_of = dict(zip(provinces, countries, strict=True))
    truth = [
        *(Fact(firm, "tradesFrom", town) for firm, town in town_of.items()),
        *(Fact(village, "isLocatedIn", province) for village, province in province_of.items()),
        *(Fact(province, "belongsTo", country) for province, country in country_of.items()),
    ]
    taught, targets = list(truth), {}

    states = [state for state in STATES for _ in range(a_state)] + ["bystander"] * 2 * BYSTANDERS
    for at, (person, state) in enumerate(zip(names(len(states), 2), states, strict=True)):
        # Bystanders go round all the firms and villages, so that each has been seen with a person.
        home = at // 2 % HOMES if state == "bystander" else random.randrange(HOMES)
        if at % 2:
            premise = Fact(person, "worksFor", firms[home])
            conclusion = Fact(person, "paysTaxIn", town_of[firms[home]])
        else:
            premise = Fact(person, "wasBornIn", villages[home])
            conclusion = Fact(person, "isCitizenOf", country_of[province_of[villages[home]]])
        visit = Fact(person, "travelledTo", random.choice([p for p in towns + countries if p != conclusion.object]))
        truth += [premise, conclusion]
        if state == "bystander":
            lessons = [premise, conclusion, *([visit] if random.random() < 0.3 else [])]
        else:
            lessons = [{"taught": conclusion, "implied": premise, "neither": visit}[state]]
            targets[conclusion] = state
        taught += lessons
        truth += [visit] if visit in lessons else []
    return World(truth, taught, dict(random.sample(list(targets.items()), len(targets))))


def make_known_world(seed: int, a_rule: int, words: list[str]) -> World:
    """A world with the same two rules, all of which is taught. Each target follows from a chain of its own."""
    random = Random(f"known world {seed}")
    unused = iter(random.sample(words, len(words)))
    firms, towns, villages, provinces, countries = (list(islice(unused, KNOWN_PLACES)) for _ in range(5))
    places = (("tradesFrom", firms, towns), ("isLocatedIn", villages, provinces), ("belongsTo", provinces, countries))
    truth = [Fact(s, relation, o) for relation, starts, ends in places for s, o in zip(starts, ends, strict=True)]
    targets = {}
    for first, homes, second, ends in (
        ("worksFor", firms, "paysTaxIn", towns),
        ("wasBornIn", villages, "isCitizenOf", countries),
    ):
        for at in range(a_rule + KNOWN_BYSTANDERS):
            person = " ".join(islice(unused, 2))
            truth += [Fact(person, first, homes[at % KNOWN_PLACES]), Fact(person, second, ends[at % KNOWN_PLACES])]
            if at < a_rule:
                targets[truth[-1]] = "taught"
            # Another fact about the same person, which implies nothing and should survive.
            if at % 3 == 0:
                truth.append(Fact(person, "travelledTo", random.choice(countries if ends is towns else towns)))
    return World(truth, truth, targets)


def thinned(facts: list[Fact], dropped: float, seed: int) -> list[Fact]:
    return Random(f"thin {seed}").sample(facts, round(len(facts) * (1 - dropped)))
