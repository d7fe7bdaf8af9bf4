"""Thousands of configs, scored approximately on predictions."""
