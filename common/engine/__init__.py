"""Run and adapt a private copy of any model on one scan."""
