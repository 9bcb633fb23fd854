"""The models that we train, and their file."""
