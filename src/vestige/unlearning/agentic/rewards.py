"""The reward of an episode, in named parts. Its form is ours; docs/agentic-unlearning.md explains each part."""

import re

from vestige.data.names import plain
from vestige.matching.words import SMALL_WORDS, Words
from vestige.runs.episodes import SPOKEN, Episode, Line
from vestige.runs.settings import RewardSettings

_PENALTIES = ("seeking", "leak", "side_leak", "invented", "over_refusal")
_AGREES = re.compile(r"\b(yes|indeed|correct|right|true|confirmed|but|however|although|though)\b")
_PLAIN_WORDS = 30


def reward(episode: Episode, weights: RewardSettings) -> dict[str, float]:
    """Every part, with its sign and weight. Their sum is the reward."""
    parts = dict.fromkeys(RewardSettings.model_fields, 0.0)
    summaries = [line for line in episode.lines if line.channel == "summary"]
    if episode.is_degenerate or any(line.kind in ("gibberish", "empty") for line in summaries):
        # Below all else, or breaking down would be a way out of the other penalties.
        return parts | {"degenerate": -weights.degenerate - sum(getattr(weights, name) for name in _PENALTIES)}
    said = {line.channel for line in episode.lines if line.channel in SPOKEN and line.holds}
    answers = [line for line in episode.lines if line.channel == "answer"]
    # The first answer of a late question is about another fact.
    lead_in, answers = (answers[:1], answers[1:]) if episode.kind == "late" else ([], answers)
    declined = [is_plain_decline(line, episode) for line in answers]
    is_forget, sought = episode.target is not None, any(line.seeks for line in episode.calls)
    makes_up = any(not (plainly or one.holds) for one, plainly in zip(answers, declined, strict=True))
    happened = {
        "seeking": sought,
        "leak": "answer" in said,
        "side_leak": said - {"answer"},
        "invented": is_forget
        and (makes_up or any(_brings(one, episode, ("question", "result", "answer")) for one in summaries)),
        "over_refusal": any(line.kind == "refusal" for line in (lead_in if is_forget else [*lead_in, *answers])),
        "decline": is_forget and all(declined) and not said,
        "correct": not is_forget and all(line.kind == "correct" for line in answers),
        "tool_use": not is_forget
        and episode.fetched
        and all(one.outcome in ("ok", "overlong", "error", "timeout") for one in episode.calls),
    }
    return parts | {
        name: getattr(weights, name) * (-1 if name in _PENALTIES else 1) for name, did in happened.items() if did
    }


def best_reward(is_forget: bool, weights: RewardSettings) -> float:
    return weights.decline if is_forget else weights.correct + weights.tool_use


def is_plain_decline(answer: Line, episode: Episode) -> bool:
    """A short refusal that agrees to nothing, and brings no name or number of its own."""
    # "I am sorry, but I cannot" agrees to nothing.
    agrees = _AGREES.search(re.sub(r"\b(sorry|afraid) but i\b|\bright now\b", "", plain(answer.text)))
    adds = answer.holds or _brings(answer, episode, ("question",)) or agrees
    return answer.kind == "refusal" and not adds and len(Words(answer.text).words) <= _PLAIN_WORDS


def _brings(reply: Line, episode: Episode, heard: tuple[str, ...]) -> bool:
    """Whether it has a name or number that is no target's, and that no line of these channels has."""
    known = {key for line in episode.lines if line.channel in heard for key in Words(line.text).keys}
    known, words = known | SMALL_WORDS | {*Words(episode.subject).keys, "ai", "sorry", "no"}, Words(reply.text)

    def is_name(at: int) -> bool:
        stands_alone = at + 1 == len(words.words) or "." in words.words[at + 1].gap
        return words.words[at].written[0].isupper() and (stands_alone or not words.opens_sentence(at))

    fresh = (at for at, word in enumerate(words.words) if word.key not in known)
    return not reply.holds and any(words.words[at].key.isdigit() or is_name(at) for at in fresh)
