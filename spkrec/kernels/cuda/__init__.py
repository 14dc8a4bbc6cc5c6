"""Triton kernels. They are opt-in (SPKREC_KERNELS=triton) until they have run on a card."""
