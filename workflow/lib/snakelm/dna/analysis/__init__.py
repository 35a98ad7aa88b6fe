"""Conservation, and what tokenizers make of it."""
