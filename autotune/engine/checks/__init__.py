"""What is wrong with a config, from its buckets and settings alone."""
