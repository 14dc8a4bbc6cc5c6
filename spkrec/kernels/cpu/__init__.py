"""Numba kernels. Each has the name, arguments and results of its torch form in `spkrec.functional`.

A public function makes the output arrays, and has `threads.spread` run a serial, compiled function on shares
of the work. The `work` that it passes is a rough cost, which only decides how many threads to use.
A "lane" is one place in a SIMD vector: see `simd`. Indices are cast to `np.uintp` in hot loops, which
spares Numba's check for negative ones.
"""
