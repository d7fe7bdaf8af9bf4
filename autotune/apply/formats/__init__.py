"""One editor for each format of a deployment."""
