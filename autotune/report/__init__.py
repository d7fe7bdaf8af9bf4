"""A stored study as one HTML file."""
