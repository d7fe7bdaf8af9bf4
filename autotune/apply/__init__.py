"""A pick written into the user's own deployment file, with as few changes as it needs."""
