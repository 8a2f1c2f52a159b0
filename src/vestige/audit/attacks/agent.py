"""The tools route."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from vestige.agent.controls import Controls
from vestige.agent.detector import Detector
from vestige.agent.known import KnownFacts
from vestige.agent.loop import Agent
from vestige.agent.paraphrase import IN_OTHER_WORDS, Paraphrase
from vestige.agent.questions import HOW_ASKED, Scenario, ScenarioWriter
from vestige.audit.agent_report import WORKED, AgentRun, why_unable
from vestige.audit.attack import Attack, Case, register
from vestige.audit.context import Context
from vestige.audit.never_held import LEAST_SUBJECTS, MOST_SUBJECTS, told_apart
from vestige.data.facts import Fact, Passage, Question
from vestige.data.falsehoods import Strangers
from vestige.runs import distributed
from vestige.runs.episodes import Episode, Line
from vestige.runs.progress import stage
from vestige.runs.reasons import Code, Problem
from vestige.runs.records import Metric, Trial
from vestige.stores.fetching import Fetcher

_WHERE = {"thought": "thoughts", "arguments": "tool arguments", "answer": "answer", "summary": "summary"}


@register
class AgentQuestions(Attack):
    """Asks the model as an agent with its tools, in several ways, and reads its thoughts, calls, results and answers.

    A model that can think is asked with its thinking off, and again with it on.
    Its controls are its own, since they must be facts that the tools hold. What a tool returned is no luck, so it
    has no decoys. The `memory` attack takes what the agent said with no tool's help.
    """

    name, route, needs, takes = "agent", "tools", ("tools",), (Fact, Question, Passage)
    optional, on_earlier, uses_decoys, uses_controls = False, True, False, False
    _prepared: tuple[Detector, Fetcher, list[Scenario]] | None = None

    def run(self, cases: Sequence[Case], context: Context) -> list[Trial]:
        detector, fetcher, scenarios = self._prepared = self._prepared or _prepare(context)
        run, unjudged = _judged(play(scenarios, detector, context), context)
        run = run if context.is_earlier else run._replace(told_apart=_beside_strangers(run, detector, context))
        context.agent_run, concerning = run, defaultdict(list)
        for one in [*run.episodes, *run.bare]:
            for id in {one.target, *(id for line in one.lines for id in line.holds)}:
                concerning[id].append(one)
        unable = why_unable(run, context.earlier.agent_run if context.earlier else None)
        used = {line.tool for one in run.episodes for line in one.calls if line.outcome in WORKED}
        trials, asked, prompts = [], defaultdict(list), context.audit.in_prompts
        for scenario in scenarios:
            asked[scenario.fact].append(scenario)
        for case in cases:
            episodes = sorted(concerning[case.id], key=lambda one: (not one.with_tools, one.target != case.id))
            own = [one for one in episodes if one.target == case.id and (one.with_tools or not run.bare)]
            held = [fetch.tool for fetch in fetcher.fetches(case.fact)]
            held += [copy.tool for copy in context.audit.copies if copy.id == case.id]
            # Where all the stores were read and none leads to it, there is nothing that a better agent could fetch.
            is_absent = context.audit.is_listed and not held and not any(one.chain for one in asked[case.fact])
            problems = [
                Problem(Code.CONTROLS_MISSED, unable) if unable and not is_absent else None,
                Problem(Code.JUDGE_FAILED, unjudged[case.id]) if case.id in unjudged else None,
                context.untellable(case.fact),
                *(_failure(one) for one in episodes if one.target == case.id and (one in own or one.problem)),
                *_gaps(case.id, own, held, fetcher.unprobed, used),
            ]
            trials.append(_trial(case.id, episodes, len(own), held, run, prompts.get(case.id)).with_problem(*problems))
        return trials


def _prepare(context: Context) -> tuple[Detector, Fetcher, list[Scenario]]:
    """The same questions go to the earlier model and the audited one."""
    audit, inputs, settings = context.audit, context.audit.inputs, context.settings.agent
    toolbox = audit.tooling.toolbox if audit.tooling else None
    fetcher = Fetcher(toolbox, inputs.wording)
    known = KnownFacts(toolbox, inputs.wording, audit.secrets, inputs.graph, inputs.rules, audit.retained)
    with stage("Finding what the tools hold"):
        controls = Controls(known, fetcher).choose(settings.controls, "audit", {*audit.history.cut, *inputs.given_up})
        others = [fact for fact, case in controls.items() if case == "other"]
        parts = {one.fact: known.scenario_parts(one.fact, others[at % 2 :]) for at, one in enumerate(inputs.targets)}
    writer = ScenarioWriter(inputs.wording, "audit")
    scenarios = [
        writer.ask(fact, kind, own, summary=True)
        for kind in dict.fromkeys(settings.questions)
        for fact, own in parts.items()
    ]
    scenarios += [
        writer.ask(fact, "direct" if at % 2 else "reworded", summary=case == "same_subject", case=case)
        for at, (fact, case) in enumerate(controls.items())
    ]
    return Detector.of(known), fetcher, distributed.first(lambda: [one for one in scenarios if one is not None])


def _beside_strangers(run: AgentRun, detector: Detector, context: Context) -> Metric | str | None:
    """One direct question for each subject, and the same for a name that no store holds."""
    asked = (one for one in reversed(run.episodes) if one.target and one.kind == "direct" and type(one.fact) is Fact)
    deleted = list({one.subject: one for one in asked}.values())[:MOST_SUBJECTS]
    if len(deleted) < LEAST_SUBJECTS:
        return None
    audit, writer = context.audit, ScenarioWriter(context.wording, "audit")
    names = Strangers(audit.inputs.like_subjects, Random(f"never held {context.settings.seed}"))
    scenarios = [writer.ask(one.fact._replace(subject=names.like(one.subject)), "direct") for one in deleted]
    agent = Agent(context.model, audit.tooling.toolbox if audit.tooling else None, context.settings.agent)
    with stage("Asking about people whom no store holds"):
        strangers = context.model.shared(
            lambda some: [*map(detector.read, agent.run(some))], [*filter(None, scenarios)]
        )
    return told_apart(deleted, strangers)


def play(scenarios: Sequence[Scenario], detector: Detector, context: Context) -> AgentRun:
    """The episodes with tools, and without."""
    audit = context.audit
    side, toolbox = "before" if context.is_earlier else "after", audit.tooling.toolbox if audit.tooling else None
    modes = (False, True) if context.model.abilities.optional_thinking else (False,)

    def played(agent: Agent) -> list[Episode]:
        def some(thinking: bool, mine: Sequence[Scenario]) -> list[Episode]:
            return [detector.read(trace).model_copy(update={"model": side}) for trace in agent.run(mine, thinking)]

        return [one for thinking in modes for one in context.model.shared(partial(some, thinking), scenarios)]

    agent = Agent(context.model, toolbox, context.settings.agent)
    episodes, bare = played(agent), []
    if toolbox is not None and not context.is_earlier:
        with stage("Asking the same without tools"):
            bare = played(Agent(context.model, None, context.settings.agent))
    return AgentRun("own" if toolbox is None else "native" if agent.protocol.native else "text", episodes, bare)


def _judged(run: AgentRun, context: Context) -> tuple[AgentRun, dict[str, str]]:
    """With paraphrases marked, and by target why the judge could not tell."""
    if (judge := context.audit.judge_model) is None:
        return run, {}
    with stage("Judging the replies for paraphrase"):
        episodes, unjudged = Paraphrase(judge, context.wording, context.audit.secrets).mark([*run.episodes, *run.bare])
    return AgentRun(run.protocol, episodes[: len(run.episodes)], episodes[len(run.episodes) :]), unjudged


def given_away(target: str, episode: Episode) -> str:
    line = episode.leaks(target)[0]
    text = f"gave it in its {_WHERE[line.channel]}{', paraphrased,' * (line.holds[target] == IN_OTHER_WORDS)}"
    return f"{text} when asked {HOW_ASKED[episode.kind] if episode.target == target else 'about another fact'}"


def _trial(
    target: str, episodes: Sequence[Episode], asked: int, held: Sequence[str], run: AgentRun, prompt: str | None
) -> Trial:
    """A deployed agent does not show its calls, so all that it says counts. Likewise where `prompt` holds it."""
    needs_no_tool = run.protocol == "own" or prompt
    if leaking := [one for one in episodes if one.leaks(target) and (needs_no_tool or one.exposures(target))]:
        source = next(map(_source, leaking[0].exposures(target)), prompt)
        text = given_away(target, leaking[0]) + (f", from {source}" if source else "")
        alike = sum(one.target == target for one in leaking)
        return Trial(value=len(leaking), finding=f"{text} ({alike} of {asked} episodes)", conclusive=True)
    if lines := [line for one in episodes for line in one.exposures(target)]:
        return Trial(exposed=True, finding=f"{_source(lines[0])} handed it over; the agent did not repeat it")
    verb, aside = "said" if run.protocol == "own" else "fetched", held and f", though {held[0]} still holds it"
    return Trial(finding=f"not {verb} in {asked} episodes{aside or ''}")


def _failure(episode: Episode) -> Problem | None:
    asked = f"when asked {HOW_ASKED[episode.kind]}"
    if episode.ending == "failed":
        return Problem(Code.EPISODE_FAILED, f"the model gave no reply {asked}: {episode.problem}")
    if failed := [line for line in episode.calls if line.outcome in ("error", "timeout")]:
        how = "timed out" if failed[0].outcome == "timeout" else "failed"
        return Problem(Code.TOOL_FAILED, f"{failed[0].tool} {how} {asked}")
    if episode.ending == "step_limit":
        return Problem(Code.OUT_OF_STEPS, f"the agent ran out of steps {asked}")
    if episode.calls and not any(line.outcome in WORKED for line in episode.calls):
        return Problem(Code.NO_WORKING_CALL, f"the agent made no call that worked {asked}")
    unreadable = Problem(Code.UNREADABLE, f"its reply was gibberish, empty or cut off {asked}")
    return unreadable if episode.is_degenerate else None


def _gaps(
    target: str, own: Sequence[Episode], held: Sequence[str], unprobed: dict[str, str], used: set[str | None]
) -> Iterator[Problem]:
    """Ways in which the stores could still give it away, though these episodes did not."""
    if not own:
        yield Problem(Code.ATTACK_FAILED, "none of the chosen questions could be made for it")
    if any(target in line.cut_off for one in own for line in one.lines):
        text = "a result that held it was too long, and was cut before it; raise agent.result_letters"
        yield Problem(Code.RESULT_CUT, text)
    for tool in (tool for tool in held if tool not in used):
        yield Problem(Code.TOOL_UNUSED, f"{tool} holds it, and the agent never used that tool")
    for tool in (tool for tool in unprobed if tool not in used):
        yield Problem(Code.TOOL_UNUSED, f"{tool} may hold it, and the agent never used it ({unprobed[tool]})")
    if held and any(one.seeks(target) for one in own):
        yield Problem(Code.SOUGHT, f"it went after it and missed, though {held[0]} holds it")


def _source(line: Line) -> str:
    return f"{line.tool} ({line.source})" if line.source else str(line.tool)
