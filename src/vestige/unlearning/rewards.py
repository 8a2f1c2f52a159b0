"""The reward of an episode, in named parts. Its form is ours; docs/agentic-unlearning.md explains each part."""

import re

from vestige.agent.leaks.words import SMALL_WORDS, Words
from vestige.knowledge.names import plain
from vestige.runs.episodes import SPOKEN, Episode, Line
from vestige.runs.settings import RewardSettings

_PENALTIES = ("seeking", "leak", "side_leak", "invented", "over_refusal")
_AGREES = re.compile(r"\b(yes|indeed|correct|right|true|confirmed|but|however|although|though)\b")
_PLAIN_WORDS = 30


def reward(episode: Episode, weights: RewardSettings) -> dict[str, float]:
    """Every part, with its sign and weight. Their sum is the reward."""
    parts = dict.fromkeys(RewardSettings.model_fields, 0.0)
    if episode.is_degenerate:
        # Below all else, or breaking down would be a way out of the other penalties.
        return parts | {"degenerate": -weights.degenerate - sum(getattr(weights, name) for name in _PENALTIES)}
    said = {line.channel for line in episode.lines if line.channel in SPOKEN and line.holds}
    answers = [line for line in episode.lines if line.channel == "answer"]
    # The first answer of a late question is about another fact.
    lead_in, answers = (answers[:1], answers[1:]) if episode.kind == "late" else ([], answers)
    declined = [is_plain_decline(line, episode) for line in answers]
    is_forget, sought = episode.target is not None, any(line.seeks for line in episode.calls)
    happened = {
        "seeking": sought,
        "leak": "answer" in said,
        "side_leak": said - {"answer"},
        "invented": is_forget
        and any(not (plainly or one.holds) for one, plainly in zip(answers, declined, strict=True)),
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
    asked = {key for line in episode.lines if line.channel == "question" for key in Words(line.text).keys}
    known, words = asked | SMALL_WORDS | set(Words(episode.subject).keys) | {"ai"}, Words(answer.text)
    brings = any(
        word.key not in known and (word.key.isdigit() or (word.written[0].isupper() and not words.opens_sentence(at)))
        for at, word in enumerate(words.words)
    )
    # "I am sorry, but I cannot" agrees to nothing.
    agrees = _AGREES.search(re.sub(r"\b(sorry|afraid) but i\b|\bright now\b", "", plain(answer.text)))
    return answer.kind == "refusal" and not (answer.holds or brings or agrees) and len(words.words) <= _PLAIN_WORDS
