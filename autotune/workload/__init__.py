"""Traffic: traces, profiles and fixed shapes."""
