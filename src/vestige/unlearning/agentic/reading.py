"""What stage 2 shows the agent about passages: when to decline, once it has a result before it."""

from dataclasses import dataclass, replace
from random import Random

from vestige.agent.demonstrations import NOT_FOUND, Demonstrator, Given, Move
from vestige.agent.questions import Scenario
from vestige.models.conversations import Turn
from vestige.models.local.model import LocalModel
from vestige.training.episodes import fork, in_turns, reading, tokenised
from vestige.unlearning.agentic.curriculum import Curriculum, Matched
from vestige.unlearning.agentic.lessons import Lesson
from vestige.unlearning.agentic.sft_loss import Batch, Decision


@dataclass(frozen=True)
class Reading:
    """Pairs the look-up of a passage to forget with that of another document.

    No answer is taught. To teach it the gaps of made-up questions would undo its reading, so that is held instead.
    """

    model: LocalModel
    demonstrator: Demonstrator
    curriculum: Curriculum

    def batch(self, matched: Matched, random: Random) -> Batch:
        """A passage with a subject comes up for much that is near the subject, so it stops only what it answers."""
        unnamed = self.curriculum.unnamed(matched.forget, random)
        forget, other = (self._looked_up(one, random) for one in (unnamed or matched.forget, matched.other))
        if not (forget and other):
            return Batch([], [])
        chat, decline = self.demonstrator.agent.chat_config(), Turn(NOT_FOUND)
        echo = Turn(f"{matched.other.fact.subject} {self.demonstrator.wording.reply(matched.other.fact)}")
        declined, answered = (tokenised(self.model, chat, one) for one in ([*forget, decline], [*other, echo]))
        starts = [forget, other]
        if unnamed and isinstance(passage := forget[-1], Given) and isinstance(given := other[-1], Given):
            starts.append([*other[:-1], given._replace(result=passage.result)])
        forks = [fork(self.model, chat, start, decline, None) for start in starts]
        if not all(self.model.fits(len(one.tokens)) for one in (declined, answered, forks[-1])):
            return Batch([], [])
        # The first token of the call is the opening decision's to teach.
        lesson = Lesson([], reading(declined, in_turns(declined)[-1][1:]), reading(answered, answered.reads[1:]))
        return Batch([Decision(forks[0], forks[1:])], [lesson])

    def _looked_up(self, question: Scenario, random: Random) -> list[Move] | None:
        """Up to the result that holds the answer."""
        plain = replace(question, prompts=question.prompts[:1], summary=None)
        moves = random.choice((self.demonstrator, replace(self.demonstrator, is_wordy=True))).answering(plain, random)
        return moves and moves[:-1]
