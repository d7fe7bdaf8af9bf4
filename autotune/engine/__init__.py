"""What each vLLM release does with a config."""
