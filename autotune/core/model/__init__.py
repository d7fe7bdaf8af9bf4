"""A model as the cost model sees it: its sizes, and its layers by kind."""
