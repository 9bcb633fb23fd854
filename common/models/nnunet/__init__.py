"""nnU-Net v2 model folders."""
