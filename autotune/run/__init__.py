"""Jobs that join evaluators, search and store."""
