"""What a stream says of itself: how accurate a label is, what has none, and what has changed."""
