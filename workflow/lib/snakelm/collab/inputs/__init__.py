"""Profiles and problems."""
