"""One rule for each kind of message that the engine logs."""
