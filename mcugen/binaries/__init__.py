"""A model's C as a built library: the compilers, the archive that carries it, and loading it into this process."""
