"""The request rate that one replica sustains within latency targets."""
