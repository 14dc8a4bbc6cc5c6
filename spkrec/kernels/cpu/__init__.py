"""Numba kernels. Each is serial and releases the GIL; `threads` spreads it over the cores."""
