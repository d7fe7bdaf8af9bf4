"""The cost model: seconds and GiB for steps, warm-up and the cache."""
