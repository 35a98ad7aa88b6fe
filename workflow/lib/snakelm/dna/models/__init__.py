"""Encoders, classifiers and baselines."""
