"""`tta-bundles prepare`: turn a public data set, as it is distributed, into cohorts of `images/` and `labels/`."""
