import pytest
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import vestige
from tests.tiny import make_network
from vestige.models.local.engine import Query
from vestige.runs.settings import Settings
from vestige.training import episodes as in_passes
from vestige.training.trainable import TrainableModel
from vestige.unlearning.agentic import grpo

KL, GROUP = 0.3, 3
REWARDS = [1.0, -2.0, 0.25, 1.25, 1.25, 1.25]
PROMPTS = [[5, 6, 7, 8]] * GROUP + [[5, 6, 9, 10]] * GROUP
COMPLETIONS = [[11, 12, 13, 14, 15, 0], [11, 12, 20, 0], [21, 0], [22, 23, 24, 25, 26, 27, 0], [22, 0], [28, 29, 0]]
OWN = [[1, 1, 0, 0, 1, 1], [1, 1, 1, 1], [1, 1], [1, 0, 0, 0, 1, 1, 1], [1, 1], [1, 1, 1]]
"""0 for a tool's tokens."""


@pytest.mark.parametrize("tokens_a_pass", [12, 768])
def test_the_gradient_is_that_of_trl_on_a_fixed_batch(tokenizer, tmp_path, monkeypatch, tokens_a_pass):
    monkeypatch.setattr(in_passes, "_TOKENS_A_PASS", tokens_a_pass)
    reference, policy = make_network(tokenizer, seed=0), make_network(tokenizer, seed=1)
    reference.save_pretrained(tmp_path / "reference")
    trainable = TrainableModel(vestige.load_model((reference, tokenizer)), 0, Settings())
    trainable.load(dict(policy.named_parameters()))
    episodes = [
        Query([*prompt, *said[:-1]], [(len(prompt) + at - 1, token) for at, token in enumerate(said) if own[at]])
        for prompt, said, own in zip(PROMPTS, COMPLETIONS, OWN, strict=True)
    ]
    advantages = grpo.advantages(torch.tensor(REWARDS).reshape(-1, GROUP)).flatten()
    kl = grpo.step_loss(trainable, episodes, advantages, KL)["kl"]

    # TRL is handed the same episodes and rewards, and works out advantages, reference and loss by itself.
    def rollout(prompts, trainer):
        return {"prompt_ids": PROMPTS, "completion_ids": COMPLETIONS, "logprobs": None, "env_mask": OWN}

    policy.config._name_or_path = str(tmp_path / "reference")
    options = {"per_device_train_batch_size": 6, "num_generations": GROUP, "beta": KL, "gradient_checkpointing": False}
    peer = GRPOTrainer(
        policy,
        lambda completions, **_: REWARDS,
        GRPOConfig(str(tmp_path), use_cpu=True, bf16=False, report_to=[], max_steps=1, **options),
        Dataset.from_dict({"prompt": ["a"] * 6}),
        processing_class=tokenizer,
        rollout_func=rollout,
    )
    peer.model.train()
    peer.current_gradient_accumulation_steps = 1
    peer.compute_loss(peer.model, peer._generate_and_score_completions([{"prompt": "a"}] * 6)).backward()

    assert kl > 1e-3
    for name, weight in policy.named_parameters():
        assert weight.grad.abs().max() > 1e-5
        torch.testing.assert_close(trainable.parameters[name].grad, weight.grad, atol=1e-5, rtol=1e-3)
