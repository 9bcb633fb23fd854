"""`tta-bundles compare`: run the bundles over labelled cohorts, and tabulate them."""
