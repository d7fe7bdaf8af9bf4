"""Replicas, cards and cost for a request rate."""
