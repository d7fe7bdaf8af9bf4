"""What a logged start did wrong, by subject."""
