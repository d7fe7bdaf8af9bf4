"""What a shell script would start, worked out without running it."""
