"""One config before it is deployed: its buckets, its prediction and its drift."""
