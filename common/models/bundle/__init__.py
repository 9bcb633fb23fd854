"""Third parties' MONAI bundles."""
