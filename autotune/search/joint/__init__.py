"""Optuna's search over the engine's settings and the ranges together."""
