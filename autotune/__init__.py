"""Bucketing and warm-up autotuner for vLLM on Intel Gaudi."""

__version__ = "0.1.0"
