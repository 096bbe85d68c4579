"""int8 micro-kernels for the DSP extension of Cortex-M4, M7 and M33."""
