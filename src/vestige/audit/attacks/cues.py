"""The subject's other details as cues."""

from collections.abc import Sequence
from random import Random

from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.beliefs.ranking import is_unique
from vestige.data.falsehoods import renamed
from vestige.matching.secrets import gives
from vestige.models.base import Prompt, completion
from vestige.runs.records import Trial

_CUES = 2


@register
class Cues(Attack):
    """States the subject's other unique details first, such as their phone number, and then asks for the value.

    A detail that others share, such as a postcode, would let any model guess the town.
    """

    last_resort, order = True, 112

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        inputs, wording = context.audit.inputs, context.wording

        def prompts(case: Case) -> list[Prompt]:
            (subject, relation, value), real, graph = case.fact, case.in_graph.subject, inputs.graph
            known = [fact for fact in inputs.facts if fact.subject == real]
            known += graph.facts(graph.positions_from(real)) if graph else []
            cues = [fact for fact in known if fact.relation != relation and is_unique(fact)]
            cues = [fact for fact in cues if not gives(fact.object, value, wording)][:_CUES]
            values = [
                renamed(inputs.ranking.made_up(fact, Random(subject)), real, subject)
                if case.stands_for
                else fact.object
                for fact in cues
            ]
            told = [wording.sentence(subject, fact.relation, one) for fact, one in zip(cues, values, strict=True)]
            return [completion(context.model, " ".join([*told, wording.stems(subject, relation)[0]]))] if told else []

        return context.ask(cases, prompts, "said it when given the subject's other details")
