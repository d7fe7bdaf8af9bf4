"""The documented Python API."""
