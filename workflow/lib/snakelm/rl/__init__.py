"""Reinforcement learning: sampling, filters and the GRPO loop."""
