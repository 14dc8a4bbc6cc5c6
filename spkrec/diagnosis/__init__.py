"""What `spkrec doctor` finds out: the installation, and how the kernels fare on a card."""
