"""Runs one job of a sweep: its folder, its ranks, its training and its results."""
