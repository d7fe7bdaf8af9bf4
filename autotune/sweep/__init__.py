"""A sweep, from the options to a stored outcome."""
