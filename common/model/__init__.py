"""The networks, and the model file that describes itself."""
