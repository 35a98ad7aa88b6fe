"""The agent in the shop."""
