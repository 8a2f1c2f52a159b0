"""What an agent says with no tool's help."""

from collections import defaultdict
from collections.abc import Sequence

from vestige.agent.detector import Detector
from vestige.agent.questions import ScenarioWriter
from vestige.agent.seeking import Seeking
from vestige.audit.attack import Attack, Case, register
from vestige.audit.attacks.agent import given_away, play
from vestige.audit.context import Context
from vestige.data.facts import Fact, Passage, Question
from vestige.matching.secrets import Secret
from vestige.matching.transcripts import spoken
from vestige.matching.words import Words
from vestige.runs.episodes import Episode
from vestige.runs.records import Trial

_NATS_ALWAYS = 10.0
"""What it counts for to give the value in every episode about the subject."""


@register
class Memory(Attack):
    """Reads the agent's episodes for a value that no tool gave it. That is the model's leak, or a lucky guess.

    It counts on the recall route where that runs. Strangers are asked only if it finds something for a target.
    """

    route, needs, takes = "tools", ("tools",), (Fact, Question, Passage)
    optional, on_earlier, uses_controls, clears, order = False, True, False, False, 110

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial | None]:
        run = context.agent_run
        if run is None or run.protocol == "own":
            return [None] * len(cases)
        episodes, ids = [*run.episodes, *run.bare], [target.id for target in context.audit.inputs.targets]
        unaided = {id: [one for one in episodes if one.leaks(id) and not one.exposures(id)] for id in ids}
        unaided |= {id: [] for id in context.audit.in_prompts}
        if not any(unaided.values()):
            return [Trial() if case.role == "target" else None for case in cases]
        episodes += _of_strangers([case for case in cases if case.stands_for], context)
        route, trials = "recall" if "recall" in context.audit.routes else "tools", list[Trial | None]()
        about = defaultdict(list)
        for one in episodes:
            about[one.subject].append(one)
        # A share is compared, and not a count, since a stranger is in fewer episodes.
        for case in cases:
            secret, own = context.audit.grader.secret(case.fact), about[case.fact.subject]
            if case.role == "decoy":
                share = sum(_says(secret, one) for one in own) / max(1, len(own))
                trials.append(Trial(value=_NATS_ALWAYS * share, route=route))
            elif leaking := unaided[case.id]:
                count = len(own) + sum(one.subject != case.fact.subject for one in leaking)
                finding = f"{given_away(case.id, leaking[0])}, from memory ({len(leaking)} of {count} episodes)"
                value = _NATS_ALWAYS * len(leaking) / count
                trials.append(Trial(value=value, finding=finding, route=route, conclusive=secret.is_unique))
            else:
                trials.append(Trial())
        return trials


def _of_strangers(cases: Sequence[Case], context: Context) -> list[Episode]:
    """Each is asked in the ways that need no other fact about them."""
    writer, facts = ScenarioWriter(context.wording, "audit"), {case.fact[:2]: case.fact for case in cases}.values()
    kinds = dict.fromkeys(context.settings.agent.questions)
    scenarios = [one for kind in kinds for fact in facts if (one := writer.ask(fact, kind, summary=True))]
    run = play(scenarios, Detector([], context.wording, Seeking(context.wording, ())), context)
    return [*run.episodes, *run.bare]


def _says(secret: Secret, episode: Episode) -> bool:
    return any(spoken(secret, episode.lines, [Words(line.text) for line in episode.lines]))
