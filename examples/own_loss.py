"""A loss of your own: vestige unlearn --method examples/own_loss.py:bounded_ascent ..."""

import torch

import vestige


def bounded_ascent(batch: vestige.Batch) -> torch.Tensor:
    """Lower each answer until it is five nats below where it started, and no further."""
    fall = batch.forget_reference.logprobs - batch.forget.logprobs
    return (5 - fall).clamp(min=0).mean()
