"""Printing for people: one file per command."""
