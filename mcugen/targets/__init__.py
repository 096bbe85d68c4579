"""The CPUs that mcugen generates code for, and the boards that carry them."""
