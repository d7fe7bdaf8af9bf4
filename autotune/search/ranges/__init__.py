"""Optuna's search over the range variables."""
