"""Tokenizers: learning, building and using them."""
