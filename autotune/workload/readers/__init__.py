"""One reader for each format of a trace."""
