"""From flags, files and logs to one baseline, a model and a workload."""
