"""A server that is already running, and the Prometheus that watches it."""
