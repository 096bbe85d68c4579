"""What each instruction set does best with the loop nests of `kernels`. `portable` is always there, and exact."""
