"""Figures without a card: scheduler replay and cost model."""
