"""Deployment files: env files, scripts and manifests. Nothing in them is run."""
