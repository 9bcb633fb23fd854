"""The `tta-bundles` commands."""
