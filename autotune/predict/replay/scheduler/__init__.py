"""vLLM's two schedulers, and the KV blocks that they hand out."""
