"""`autotune probe`: the real time of each bucket, from a server that is already running."""
