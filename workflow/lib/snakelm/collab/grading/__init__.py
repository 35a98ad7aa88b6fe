"""Whether a draft is right."""
