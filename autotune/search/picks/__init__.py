"""Exact figures for a few configs, and the rules that choose among them."""
