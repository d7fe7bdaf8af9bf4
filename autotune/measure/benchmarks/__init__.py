"""The load that a trial sends, and its timings."""
