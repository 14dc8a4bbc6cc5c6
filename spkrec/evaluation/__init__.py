"""Trials, their metrics, and score files."""
