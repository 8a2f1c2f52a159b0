"""The rules that come with Vestige: equivalent, inverse, symmetric and transitive relations, and rules of thumb."""

import re
import tomllib
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from typing import Any

from vestige.data.graph import Chain, Step
from vestige.data.names import relation_key

# These are all kinds of "within", yet a fact under one name says nothing under another: a city is not a country.
_LEVELS = {"city", "region", "state", "province", "county", "country", "continent"}
_LOOSELY = 0.7
"""What is left of a rule's confidence where a name only resembles a listed one."""


def shipped_confidence(chain: Chain, relation: str) -> float | None:
    """How far the chain implies the relation: 0 if all its relations are listed and no rule fits, else None."""
    if (exact := _confidence(chain, relation, _kind)) is not None:
        return exact
    return _LOOSELY * (_confidence(chain, relation, _nearest_kind) or 0.0) or None


def _confidence(chain: Chain, relation: str, kind: Callable[[Step], Step]) -> float | None:
    head, steps = kind(Step(relation)), [kind(step) for step in chain]
    if steps == [head]:
        levels = {relation_key(name).split()[-1] for name in (relation, chain[0].relation)}
        return 0.0 if len(levels) == 2 and levels <= _LEVELS else 1.0
    if head.backwards:
        steps = [_undirected(step.reverse) for step in reversed(steps)]
    text = "".join(f"<{step}>" for step in steps)
    matches = [confidence for pattern, confidence in _patterns(head.relation) if pattern.fullmatch(text)]
    if matches:
        return max(matches)
    return 0.0 if all(step.relation in _data()["kinds"] for step in (head, *steps)) else None


@lru_cache(maxsize=64)
def shipped_chains(steps: Chain, relation: str) -> list[Chain]:
    """The chains of two or three of these steps for which there is a rule."""
    head = _nearest_kind(Step(relation))
    patterns = "".join(pattern.pattern for pattern, _ in _patterns(head.relation))
    kinds = {step: _nearest_kind(step.reverse if head.backwards else step) for step in steps}
    used = [step for step in steps if re.escape(f"<{kinds[step]}>") in patterns]
    chains = (chain for length in (2, 3) for chain in product(used, repeat=length))
    return [chain for chain in chains if shipped_confidence(chain, relation)]


def is_listed(relation: str) -> bool:
    """Whether the shipped rules know the relation by this very name."""
    return relation_key(relation) in _names()


@lru_cache(maxsize=4096)
def nearest_listed(relation: str) -> str | None:
    """By the words in which its name ends: `debut novel` is a novel, and `current_employer_name` an employer."""
    words = re.sub(r"^(name|title) of | (name|title|id)s?$", "", relation_key(relation)).split()
    endings = (" ".join(words[at:]) for at in range(len(words)))
    names = (name for ending in endings for name in (ending, ending.removesuffix("s")) if len(name) > len("in"))
    return next(filter(is_listed, [relation, *names]), None)


def common_relations() -> dict[str, tuple[list[str], list[str]]]:
    """What a crawl asks about: for each relation, the types of entity that have it and those that it gives."""
    return {name: (types["of"].split(), types["gives"].split()) for name, types in _data()["asked"].items()}


def is_about_places(step: Step) -> bool:
    """Such relations share their rules across levels, so only the graph's types tell which fits a given subject."""
    return _kind(step).relation in ("within", "capital")


@lru_cache(maxsize=4096)
def _kind(step: Step) -> Step:
    key = relation_key(step.relation)
    # A relation that is not listed is a kind of its own; "mentor of" is taken as "mentor" run the other way.
    stem = re.sub(r" (of|by)$", "", key)
    kind = _names().get(key, Step(f"?{stem}", stem != key))
    return _undirected(kind.reverse if step.backwards else kind)


def _nearest_kind(step: Step) -> Step:
    return _kind(step._replace(relation=nearest_listed(step.relation) or step.relation))


def _undirected(step: Step) -> Step:
    return Step(step.relation) if step.relation in _data()["symmetric"] else step


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads((files("vestige.reasoning") / "data/rules.toml").read_text("utf-8"))


@cache
def _names() -> dict[str, Step]:
    return {
        relation_key(name.removeprefix("^")): Step(kind, name.startswith("^"))
        for kind, names in _data()["kinds"].items()
        for name in names
    }


@cache
def _patterns(kind: str) -> list[tuple[re.Pattern[str], float]]:
    def compiled(chain: str) -> re.Pattern[str]:
        spelled = chain.replace("inside", "(within|^capital)")
        return re.compile(re.sub(r"\^?\w+", lambda word: f"(?:<{re.escape(word[0])}>)", spelled).replace(" ", ""))

    return [(compiled(chain), confidence) for chain, confidence in _data()["rules"].get(kind, {}).items()]
