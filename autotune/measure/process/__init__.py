"""Starting, watching and stopping one engine."""
