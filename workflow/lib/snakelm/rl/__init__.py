"""Reinforcement learning: environments, rollouts, credit, filters and the GRPO loop."""
