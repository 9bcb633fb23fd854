"""Each method as a MONAI `Inferer`, the one object that `monai.bundle run`, MONAI Label and plain Python all call."""
