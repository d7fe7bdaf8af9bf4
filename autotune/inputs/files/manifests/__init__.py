"""Deployments in YAML or JSON."""
