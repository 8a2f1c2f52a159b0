"""Stage 2 of unlearning: an agent is trained not to fetch the targets, by SFT and then GRPO."""
