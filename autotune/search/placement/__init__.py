"""Bucket lists, placed where the replayed shapes are."""
