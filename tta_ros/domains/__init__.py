"""Recognising a condition, and keeping what was learned about it."""
