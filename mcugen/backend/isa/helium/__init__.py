"""Micro-kernels for Helium, the vector extension of Cortex-M55.

A vector instruction takes two cycles, and the next may start after one if it needs another unit. So the kernels
alternate loads, multiplications and additions where they can, and scatter only pixels of a few bytes.
"""
