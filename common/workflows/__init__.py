"""What a bundle's config wires together."""
