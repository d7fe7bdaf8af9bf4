"""What engine starts have shown, and which to make next."""
