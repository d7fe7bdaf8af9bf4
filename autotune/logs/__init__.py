"""Engine output as facts and findings."""
