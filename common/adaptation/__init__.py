"""What happens to a private copy of the network, and to one subject's slices, inside an inferer."""
