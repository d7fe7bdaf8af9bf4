"""Types and small helpers that every package shares."""
