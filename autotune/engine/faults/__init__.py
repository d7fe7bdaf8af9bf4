"""The engine's own bugs: which a config can meet, and the settings that avoid them."""
