"""The buckets that a config gives, and where each step lands."""
