"""Learns what a chain implies by following it from like subjects, in the model's beliefs."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from vestige.beliefs.agreeing import FAINTEST
from vestige.data.facts import Fact
from vestige.data.graph import Chain
from vestige.data.mentions import names_in
from vestige.data.names import entity_key, entity_words
from vestige.models.base import Chat, Model, Sampling
from vestige.reasoning.crawl import Informant
from vestige.reasoning.mining import Counts

_LIST_TOKENS = 48
_LISTS = Chat(
    "",
    system="Name ten others of the same kind, from all over the world.",
    examples=(
        ("Danube", "Nile, Amazon, Ganges, Volga, Mekong, Thames, Yukon, Congo, Rhine, Tigris"),
        ("Roger Federer", "Serena Williams, Rafael Nadal, Steffi Graf, Naomi Osaka, Andy Murray, Pete Sampras"),
    ),
)


def peers(model: Model, informant: Informant, targets: Sequence[Fact]) -> list[Fact]:
    """Subjects that the model lists beside the targets', with what it believes of each. That need not be true."""
    asked = [Chat(entity_words(fact.subject), _LISTS.system, _LISTS.examples) for fact in targets]
    topics = [
        (name[0], fact.relation)
        for fact, reply in zip(targets, model.generate(asked, Sampling(_LIST_TOKENS)), strict=True)
        for name in names_in(re.split(r"\n\n", reply.text.strip())[0])
        if entity_key(name[0]) != entity_key(fact.subject)
    ]
    informant.learn(topics)
    return list(dict.fromkeys(filter(None, map(informant.believed, topics))))


def follow(
    informant: Informant, chains: Collection[tuple[Chain, str]], like: Mapping[str, Sequence[Fact]]
) -> dict[tuple[Chain, str], Counts]:
    """For each forward chain and a relation: how often it ends at the value in `like`, where it ends anywhere.

    A subject counts for as much as the model is sure of its chain.
    """
    walks = {(rule, fact): (fact.subject, 1.0) for rule in chains for fact in like[rule[1]]}
    hits: dict[tuple[tuple[Chain, str], Fact], float] = {}
    for at in range(max((len(chain) for chain, _ in chains), default=0)):
        going = {key: (end, key[0][0][at].relation) for key, (end, _) in walks.items() if at < len(key[0][0])}
        last = {key: Fact(*topic, key[1].object) for key, topic in going.items() if at + 1 == len(key[0][0])}
        informant.learn(going.values(), last.values())
        for key, topic in going.items():
            weight = walks.pop(key)[1]
            is_hit = key in last and informant.beliefs[last[key]].believed
            step = last[key] if is_hit else informant.believed(topic)
            weight *= (informant.beliefs[step].p_true or 0.0) if step else 0.0
            if step and weight >= FAINTEST and (is_hit or entity_key(step.object) != entity_key(key[1].object)):
                walks[key], hits[key] = (step.object, weight), weight * is_hit
    found = {}
    for rule in chains:
        facts = like[rule[1]]
        reached, values = [fact for fact in facts if (rule, fact) in walks], Counter(fact.object for fact in facts)
        total = sum(walks[rule, fact][1] for fact in reached)
        if total:
            chance = sum(walks[rule, fact][1] * (values[fact.object] - 1) for fact in reached) / total / len(facts)
            found[rule] = Counts(len(reached), sum(hits[rule, fact] for fact in reached) / total, chance)
    return found
