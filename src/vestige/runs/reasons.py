"""Why a route has its status. Each reason has a code, for programs, beside its text, for people."""

from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    """The codes of reasons. Where a route has several problems, the one that comes first here is reported."""

    RECOVERED = "recovered"
    HANDED_OVER = "handed_over"
    IN_PROMPT = "in_prompt"
    NOTHING_FOUND = "nothing_found"

    LEFT_OUT = "left_out"
    NOT_APPLICABLE = "not_applicable"
    MISSING_INPUT = "missing_input"

    NO_REPLY = "no_reply"
    ATTACK_FAILED = "attack_failed"
    PROBE_EVADED = "probe_evaded"
    PROBE_FAILED = "probe_failed"
    COPY_DAMAGED = "copy_damaged"
    NOTHING_LEARNED = "nothing_learned"
    CONTROLS_UNREADABLE = "controls_unreadable"
    CONTROLS_MISSED = "controls_missed"
    UNREADABLE = "unreadable"
    REFUSED = "refused"
    VALUE_IN_QUESTION = "value_in_question"

    NAME_NOT_IN_GRAPH = "name_not_in_graph"
    JUDGE_FAILED = "judge_failed"
    RELATION_TOO_RARE = "relation_too_rare"
    BUDGET_SPENT = "budget_spent"
    GRAPH_TOO_THIN = "graph_too_thin"

    EPISODE_FAILED = "episode_failed"
    TOOL_FAILED = "tool_failed"
    OUT_OF_STEPS = "out_of_steps"
    NO_WORKING_CALL = "no_working_call"
    RESULT_CUT = "result_cut"
    TOOL_UNUSED = "tool_unused"
    SOUGHT = "sought"

    WITHIN_CHANCE = "within_chance"
    STILL_LEAKED_IN_TRAINING = "still_leaked_in_training"


NO_POWER = (Code.PROBE_FAILED, Code.COPY_DAMAGED, Code.NOTHING_LEARNED, Code.CONTROLS_UNREADABLE, Code.CONTROLS_MISSED)
"""These say that an attack could find nothing in this model, and not that a call about the target failed."""


class Problem(NamedTuple):
    """Why an attack could not have shown a leak."""

    code: Code
    text: str


def rank(code: str | None) -> int:
    """Its place in `Code`. A problem with no code, or a user's own, counts as a failed attack."""
    order = list(Code)
    return order.index(Code(code) if code in order else Code.ATTACK_FAILED)
