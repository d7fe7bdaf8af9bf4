"""How much slower than the baseline a config can be on traffic that the workload lacks."""
