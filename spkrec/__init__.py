"""Speaker recognition in PyTorch."""
