"""Triton kernels. Each has the name, arguments and results of its torch form in `spkrec.functional`.

A kernel runs only after `spkrec doctor` has approved it on the card, or with SPKREC_KERNELS=triton.
A "program" is one instance of a kernel. Masks called `live` or `real` are false in the padding.
"""
