"""Types and small helpers that every room shares."""
