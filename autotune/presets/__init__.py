"""A pick in each deployment format."""
