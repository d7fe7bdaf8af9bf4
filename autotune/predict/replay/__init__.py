"""vLLM's scheduler and model runner, replayed in compiled code."""
