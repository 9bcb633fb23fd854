"""How far a mask can be trusted, judged without labels."""
