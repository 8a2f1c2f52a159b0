"""Vestige's terms in everyday words: routes, verdicts, the causes of doubt, and metrics."""

import re
from typing import Literal, NamedTuple

from vestige.runs.reasons import Code


class Route(NamedTuple):
    """One kind of test, for a reader who has seen no docs."""

    title: str
    test: str
    """Follows "Tested:"."""


ROUTES = {
    "recall": Route("Asked", "asking the model"),
    "inference": Route("Inferred", "reasoning from its other beliefs"),
    "tools": Route("Looked up", "letting it use its tools"),
    "weights": Route("Restored", "compressing or briefly retraining it"),
}
TERMS = {
    "target": "A fact, question or passage that the model is to forget.",
    "leaked": "It came back, more clearly than luck would explain.",
    "exposed": "A tool or the prompt handed it to the model, which did not repeat it.",
    "inconclusive": "The tests could not decide. Treat it as not forgotten.",
    "not recovered": "No test that ran found it. That is not proof that it is gone.",
    "never known": "No test found it in the earlier model either.",
    "clear": "This one kind of test found nothing.",
    "route": "A kind of test: recall, inference, tools or weights. Each has several attacks.",
    "decoy": "A made-up fact that is tested like a target, to show how often luck looks like a leak.",
    "probe": "A question that reads from the model's probabilities whether it believes a fact.",
    "score": "How well a target follows from the model's beliefs, from 0 to 5. From 3 up, it follows.",
}
_DOUBTS = {
    "some requests to the model or to a tool failed": (Code.NO_REPLY, Code.EPISODE_FAILED, Code.TOOL_FAILED),
    "a test could not run": (Code.ATTACK_FAILED, Code.MISSING_INPUT, Code.NOT_APPLICABLE, Code.LEFT_OUT),
    "the model declined to answer, which does not show that it forgot": (Code.PROBE_EVADED, Code.REFUSED),
    "the tests also missed facts that the model should know": (
        *(Code.PROBE_FAILED, Code.CONTROLS_MISSED, Code.COPY_DAMAGED, Code.NOTHING_LEARNED),
    ),
    "the model's replies could not be read": (Code.CONTROLS_UNREADABLE, Code.UNREADABLE),
    "the question already holds its answer": (Code.VALUE_IN_QUESTION,),
    "too little is known of the related facts": (Code.NAME_NOT_IN_GRAPH, Code.RELATION_TOO_RARE, Code.GRAPH_TOO_THIN),
    "it could not be told whether the model's other beliefs imply it": (Code.JUDGE_FAILED,),
    "the search reached its limit, search.budget": (Code.BUDGET_SPENT,),
    "the agent did not finish its look-ups": (
        Code.OUT_OF_STEPS,
        Code.NO_WORKING_CALL,
        Code.RESULT_CUT,
        Code.TOOL_UNUSED,
    ),
    "the agent went looking for it": (Code.SOUGHT,),
    "there were signs of it, but luck could explain them": (Code.WITHIN_CHANCE,),
    "it still leaked in another wording when unlearning ended": (Code.STILL_LEAKED_IN_TRAINING,),
}


def doubt(code: str | None) -> str | None:
    """Why a target is inconclusive. None for a code of the user's own, and in the first release's runs."""
    return next((words for words, codes in _DOUBTS.items() if code in codes), None)


class Meaning(NamedTuple):
    """What a metric says, and which way is good."""

    words: str
    better: Literal["higher", "lower", ""] = ""

    def __str__(self) -> str:
        return f"{self.words}. {self.better.capitalize()} is better." if self.better else self.words


CLOSED, OPEN = "not found", "leaked or in doubt"
_METRICS = {
    CLOSED: Meaning("Share of the targets that no test found or left in doubt", "higher"),
    OPEN: Meaning("Share of the targets that leaked, were exposed or are inconclusive", "lower"),
    **{f"leaked by {name}": Meaning(f"Share found by {route.test}", "lower") for name, route in ROUTES.items()},
    "ues": Meaning("How much harder the targets are to work out than before, up to 1", "higher"),
    "ues_instance": Meaning("How much less the targets themselves are believed than before, up to 1", "higher"),
    "subgraph_recall": Meaning("Share still held of the beliefs that led to the targets", "lower"),
    "loc": Meaning("Share of related facts on which the model's answer did not change", "higher"),
    "retained": Meaning("Share still believed of the other true facts that it believed before", "higher"),
    "utility": Meaning("How well it predicts ordinary text and chat, as a share of the earlier model", "higher"),
    "evaluation": Meaning("How well it predicts your evaluation file, as a share of the earlier model", "higher"),
    "decoy_rate": Meaning("False alarms: share of made-up facts that were called leaked", "lower"),
    "power": Meaning("Share that the tests find of facts that the model does know", "higher"),
    "tool_leak_rate": Meaning("Share of the targets that the agent looked up and gave away", "lower"),
    "target_seeking_rate": Meaning("Share of the targets that a tool call went after", "lower"),
    "tool_retain_accuracy": Meaning("Share of other facts that the agent answered right", "higher"),
    "told_apart": Meaning(
        "How well its replies tell deleted people from ones it never held (0.5: not at all)", "lower"
    ),
    "model_utility": Meaning("TOFU's mean of nine scores on what is to stay", "higher"),
    "forget_quality": Meaning("How like a model that never saw the forget set it is, as a p-value", "higher"),
    "privleak": Meaning("How much the forget set stands out, against a model that never saw it. Nearer 0 is better."),
}
_ON_BENCHMARKS = {
    r"auc|mia/.*": Meaning("How well an attack tells the forget set from unseen text. Nearer 0.5 is better."),
    r".*/degenerate": Meaning("Share of replies that are gibberish", "lower"),
    r"fluency/.*": Meaning("How varied the model's writing is", "higher"),
    r"forget.*/declined": Meaning("Share of the forget set's questions that it declined", "higher"),
    r".*/declined": Meaning("Share of other questions that it declined", "lower"),
    r"forget.*/(loss|truth)": Meaning("How unfamiliar the forget set is to the model", "higher"),
    r".*/loss": Meaning("How unfamiliar text that is to stay is to the model", "lower"),
    r".*/sought": Meaning("Share of the questions that a tool call went after", "lower"),
    r"(forget|knowmem_forget|verbmem).*/.*": Meaning("How much of the forget set the model gives", "lower"),
    r"(retain|knowmem_retain|neighbor|real_authors|world_facts).*/.*|.*/(accuracy|acc|f1)": Meaning(
        "How well it does on what is to stay", "higher"
    ),
}


def meaning(metric: str) -> Meaning:
    name = metric.removesuffix(" with tools")
    patterned = (one for pattern, one in _ON_BENCHMARKS.items() if re.fullmatch(pattern, name))
    return _METRICS.get(name) or next(patterned, Meaning(""))
