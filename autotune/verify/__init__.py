"""Checking on a real server that a pick answers as the baseline does."""
