"""Find, read and write scans and labels. Nothing here knows of models."""
