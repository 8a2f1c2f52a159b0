"""What the terminal and the page both say about the rounds of unlearning."""

from vestige.reporting.phrases import fact_words
from vestige.runs.training import CutFact, DeepReport, RemainingLeak


def cut_facts(deep: DeepReport) -> list[CutFact]:
    """Each fact that a round cut, once: the true ones first."""
    facts = {fact.triple: fact for plan in reversed(deep.rounds) for fact in plan.cut}
    return sorted(facts.values(), key=lambda fact: (not fact.in_graph, fact.triple))


def cost_words(deep: DeepReport, dry_run: bool = False) -> str:
    facts = cut_facts(deep)
    true = sum(fact.in_graph for fact in facts)
    counts = f"{true} true facts, and {len(facts) - true} other beliefs of the model"
    if not deep.cuts_chains:
        text = "Chains to the targets are left as they are."
    elif dry_run:
        text = f"The first round would give up {counts}. Later rounds may add more."
    else:
        text = f"Given up to break the chains, in {len(deep.rounds)} round(s): {counts}."
    people = f" The names of {deep.people} people {'would be' if dry_run else 'were'} unlearned too."
    alone = f" Left alone, as the model shows no sign of them: {', '.join(deep.left_alone)}."
    return text + people * bool(deep.people) + alone * bool(deep.left_alone)


def leak_words(leak: RemainingLeak) -> str:
    if not leak.chain:
        return f"{leak.target} was still said or believed when the rounds ended."
    cause = "all of which is to be retained" if leak.protected else "which was still believed when the rounds ended"
    return f"{leak.target} may follow by this chain, {cause}: {'; '.join(map(fact_words, leak.chain))}."
