"""From a log's bytes to the record of each engine start."""
