"""Figures from a real engine. Only this package starts processes."""
