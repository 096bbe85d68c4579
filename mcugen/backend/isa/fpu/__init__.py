"""Float micro-kernels for the scalar floating-point unit of Cortex-M."""
