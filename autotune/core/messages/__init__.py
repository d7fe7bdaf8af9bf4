"""What the product says, as data: each message has a code to decide on."""
