"""Figures from a real engine. Only this room starts processes."""
