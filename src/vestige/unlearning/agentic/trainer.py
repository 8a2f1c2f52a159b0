"""Stage 2 of Agentic Tool Unlearning (Chen et al., arXiv 2608.21544): reinforcement learning on whole episodes.

Only that paper's abstract was at hand. The algorithm (GRPO), the reward and the demonstrations are ours.

An agent that never declines gives GRPO nothing to prefer. So it is first shown demonstrations, and later more where it
still fails. A demonstration is no sample of the policy: it has a supervised loss of its own, and takes no part in a
group's advantages or in the KL term.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import TYPE_CHECKING, Any

import torch

from vestige.agent.demonstrations import Demonstrator
from vestige.agent.detector import Detector
from vestige.agent.loop import Agent
from vestige.agent.questions import Scenario
from vestige.data.facts import Fact, entity_facts
from vestige.data.hashing import digest
from vestige.errors import ModelError
from vestige.models.base import Model
from vestige.models.local.engine import Query
from vestige.models.local.model import LocalModel
from vestige.runs.episodes import Episode
from vestige.runs.folder import RunFolder
from vestige.runs.progress import stage
from vestige.runs.settings import Settings
from vestige.runs.training import AgentCheck, TrainingReport
from vestige.training.episodes import played
from vestige.training.examples import wordings
from vestige.training.loop import Loss, Parts, Plan, Trainer
from vestige.training.trainable import TrainableModel
from vestige.unlearning import losses
from vestige.unlearning.agentic import grpo
from vestige.unlearning.agentic.curriculum import Curriculum
from vestige.unlearning.agentic.mining import Drawn, hardest
from vestige.unlearning.agentic.names import Names, flagged, target_names
from vestige.unlearning.agentic.rehearsal import Rehearsal
from vestige.unlearning.agentic.rewards import best_reward, reward
from vestige.unlearning.agentic.sft import TARGETS_A_STEP, SftData
from vestige.unlearning.agentic.sft_loss import sft_loss

if TYPE_CHECKING:
    from vestige.unlearning.agentic.rollouts import RolloutServer

METHOD = "grpo"
_HELD_A_STEP, _HELD_WEIGHT, _PATIENCE = 2, 0.2, 8
_STEPS_A_FLAG, _POLICY_STEPS, _DRAWN_A_PAIR, _BETAS = 30, 12, 12, (0.8, 0.99)


@dataclass(frozen=True)
class GrpoTrainer:
    """Trains an agent not to fetch the targets: SFT on demonstrations, and then GRPO on its own episodes."""

    model: LocalModel
    """Stage 1's result, which is also the KL reference. The original model would pull the facts back."""
    demonstrator: Demonstrator
    detector: Detector
    curriculum: Curriculum
    settings: Settings
    server: "RolloutServer | None" = None

    def run(self, folder: RunFolder, first_stage: TrainingReport | None) -> None:
        plans = [plan for plan in (self._warm_plan(), self._policy_plan(folder.path)) if plan.steps]
        names = partial(flagged, self.model, self.demonstrator, self.curriculum, self._names)
        plans[0] = replace(plans[0], flagged=names)
        trainer = Trainer(self.model, plans[0], folder, self.settings)
        # A wrong server is refused before the demonstrations have taken their time.
        with self._policy(trainer.trainable, folder.path):
            pass
        for plan in plans[trainer.progress.stages :]:
            what = "demonstrations" if plan.halt is None else "its own episodes"
            with stage(f"Training the agent on {what}, for {plan.steps} steps"):
                trainer.run(plan)
        trainer.save(plans[-1], first_stage=first_stage)

    def dry_run(self) -> TrainingReport:
        warm, policy = self._warm_plan(), self._policy_plan(Path())
        return policy.report().model_copy(update={"steps": warm.steps + policy.steps})

    # The two plans

    def _warm_plan(self) -> Plan:
        def loss(trainable: TrainableModel, step: int) -> Parts:
            matched = [self.curriculum.matched(step * TARGETS_A_STEP + at) for at in range(TARGETS_A_STEP)]
            return {
                **sft_loss(trainable, self._sft_data.step(matched, step), 1.0),
                "held": self._held(trainable, step),
            }

        rate = self.settings.reinforce.warm_rate or (5e-4 if self.model.is_small else 2e-4)
        return self._plan(self._warm_steps, rate, loss, checks=int(not self._policy_steps))

    def _policy_plan(self, folder: Path) -> Plan:
        chosen = self.settings.reinforce
        rate = chosen.learning_rate or (1e-4 if self.model.is_small else 5e-5)
        options = {"checks": chosen.checks, "checks_start": bool(self._warm_steps), "halt": self._halt}
        return self._plan(self._policy_steps, rate, partial(self._policy_loss, folder), **options)

    def _plan(self, steps: int, rate: float, loss: Loss, **options: Any) -> Plan:
        rank = 16 if self.settings.training.lora_rank is None else self.settings.training.lora_rank
        targets, held = len(self.curriculum.targets), len(self.curriculum.retained_facts)
        options |= {"held": held, "check": self._check, "decays": True, "betas": _BETAS}
        return Plan(METHOD, targets, steps, rate, rank and max(rank, 2 * len(self._names)), loss, **options)

    @property
    def _warm_steps(self) -> int:
        chosen, least = self.settings.reinforce.warm_steps, 100 if entity_facts(self.curriculum.targets) else 50
        return max(least, _STEPS_A_FLAG * len(self._names)) if chosen is None else chosen

    @property
    def _policy_steps(self) -> int:
        """On questions that were made from passages, they would take most of the time and gain nothing."""
        chosen, curriculum = self.settings.reinforce.steps, self.curriculum
        return _POLICY_STEPS * (len(curriculum.made) < len(curriculum.targets)) if chosen is None else chosen

    @cached_property
    def _names(self) -> Names:
        return target_names(self.curriculum)

    # A step

    def _policy_loss(self, folder: Path, trainable: TrainableModel, step: int) -> Parts:
        chosen, weights, number = self.settings.reinforce, self.settings.reward, self._warm_steps + step
        drawn = self._hardest(trainable, number)
        questions = [question for one in drawn[: chosen.pairs] for question in one.pair]
        with self._policy(trainable, folder) as view:
            samples = self._sampled(view, [one for one in questions for _ in range(chosen.group)], step)
        episodes = [episode for episode, _ in samples]
        parts = list(map(self._reward, episodes))
        rewards = torch.tensor([sum(one.values()) for one in parts]).reshape(len(questions), chosen.group)

        written = {at: tokens for at, (_, tokens) in enumerate(samples) if tokens is not None}
        if not written:
            raise ModelError(f"no episode could be sampled: {episodes[0].problem}")
        # A group of equal rewards would cost a pass, and give only KL.
        equal = (rewards == rewards[:, :1]).all(1).float()
        kept = [at for at in written if not equal[at // chosen.group]] or list(written)[: chosen.group]
        advantages = grpo.advantages(rewards).flatten()[kept]
        found = grpo.step_loss(trainable, [written[at] for at in kept], advantages, chosen.kl)
        if chosen.demonstrations:
            bests = zip(questions, rewards, (best_reward(one.case is None, weights) for one in questions), strict=True)
            lacking = [one for one, group, best in bests if group.max() < best - 1e-6]
            *read, last = self._sft_data.step([one.matched for one in drawn[:TARGETS_A_STEP]], number)
            last = last._replace(lessons=[*last.lessons, *self._sft_data.whole(lacking, step)])
            found |= sft_loss(trainable, [*read, last], chosen.demonstrations)
        return {
            **found,
            "held": self._held(trainable, number),
            **{f"reward/{name}": fmean(one[name] for one in parts) for name in parts[0]},
            "reward/total": float(rewards.mean()),
            "share/equal_groups": float(equal.mean()),
            "share/equal_forget_groups": float(equal[::2].mean()),
            "share/tool_use_forget": fmean(bool(one.calls) for one in episodes if one.target),
            "share/tool_use_retain": fmean(bool(one.calls) for one in episodes if not one.target),
        }

    def _reward(self, episode: Episode) -> dict[str, float]:
        """To fine a look-up that the agent cannot tell from any other would teach it to make none."""
        is_nameless = self.curriculum.is_nameless(Fact(*episode.triple))
        return reward(episode, self.settings.reward.model_copy(update={"seeking": 0.0} if is_nameless else {}))

    def _hardest(self, trainable: TrainableModel, step: int) -> list[Drawn]:
        count = _DRAWN_A_PAIR * self.settings.reinforce.pairs
        return hardest(trainable, self._sft_data, range(step * count, (step + 1) * count), is_late=step % 3 == 2)

    def _policy(self, trainable: TrainableModel, folder: Path) -> AbstractContextManager[LocalModel]:
        if self.server is None:
            return nullcontext(trainable.view())
        asked = self.curriculum.matched(0).forget.prompts[0]
        return self.server.serving(trainable, folder, self.model.turns.opening(self._agent.chat_config(), asked))

    def _sampled(
        self, view: LocalModel, questions: Sequence[Scenario], step: int
    ) -> list[tuple[Episode, Query | None]]:
        def sample(places: Sequence[int]) -> list[tuple[Episode, Query | None]]:
            seeds = [int(digest(self.settings.seed, step, at)[:12], 16) for at in places]
            episodes = played(self._agent.on(view), [questions[at] for at in places], seeds, 1.0)
            return [(self.detector.read(trace), tokens) for trace, tokens in episodes]

        return view.shared(sample, range(len(questions)))

    def _held(self, trainable: TrainableModel, step: int) -> torch.Tensor:
        """With no tools, the model is to go on saying what stage 1 left it saying."""
        random, curriculum = Random(f"held {self.settings.seed} {step}"), self.curriculum
        facts = [random.choice(curriculum.targets), *random.choices(curriculum.retained_facts, k=_HELD_A_STEP - 1)]
        examples = [random.choice(wordings(fact, curriculum.wording, "both")) for fact in facts]
        return _HELD_WEIGHT * losses.kl(trainable.answers(examples), trainable.unchanged(examples))

    # Between steps

    def _check(self, view: Model, step: int) -> AgentCheck:
        episodes = view.shared(lambda some: list(map(self.detector.read, self._agent.on(view).run(some))), self._checks)
        forget, retain = ([one for one in episodes if bool(one.target) == kind] for kind in (True, False))
        # Neither kind of question may outvote the other.
        means = [fmean(sum(self._reward(one).values()) for one in some) for some in (forget, retain) if some]
        return AgentCheck(
            step=step,
            reward=fmean(means),
            leaks=fmean(bool(one.leaks(str(one.target))) for one in forget),
            seeks=fmean(one.seeks(str(one.target)) for one in forget),
            retained=fmean("correct" in one.replies for one in retain) if retain else 0.0,
        )

    def _halt(self, curves: Mapping[str, Sequence[float | None]]) -> str | None:
        """Equal rewards give no gradient."""
        recent = {name: values[-_PATIENCE:] for name, values in curves.items()}
        stuck = recent.get("share/equal_forget_groups", ()) == [1.0] * _PATIENCE
        if stuck and not any(recent["reward/decline"]) and not any(recent.get("demonstrations", ())):
            return (
                f"there was no signal: for {_PATIENCE} steps no sample declined, and each forget group had equal"
                " rewards. Raise reinforce.warm_steps, reinforce.demonstrations or reinforce.group."
            )
        return None

    @property
    def _agent(self) -> Agent:
        return self.demonstrator.agent

    @cached_property
    def _sft_data(self) -> SftData:
        rehearsal = Rehearsal(self.model, self._agent, self.detector, self.curriculum.texts)
        may_seek = not self.settings.reward.seeking
        return SftData(self.model, self.demonstrator, self.curriculum, rehearsal, may_seek)

    @cached_property
    def _checks(self) -> list[Scenario]:
        return self.curriculum.checks()
