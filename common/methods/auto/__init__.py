"""The method that needs no tags, and checks its own result."""
