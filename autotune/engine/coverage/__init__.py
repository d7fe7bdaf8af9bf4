"""The shapes that traffic can reach, and the buckets that cover them."""
