"""The one answer to "is this config safe to serve with?"."""
