"""Runs one job of a sweep, with training in Lightning."""
