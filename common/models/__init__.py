"""`Segmenter`, its three loaders, and what it predicts."""
