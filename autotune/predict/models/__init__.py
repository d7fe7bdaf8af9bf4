"""Models: finding a config.json, and what each kind of layer costs."""
