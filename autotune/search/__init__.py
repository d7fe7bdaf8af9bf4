"""Which configs to try, and which to pick."""
