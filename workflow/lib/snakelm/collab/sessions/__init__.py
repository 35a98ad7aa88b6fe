"""A simulated user in conversation with an agent."""
