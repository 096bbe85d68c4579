"""Turns a graph into a C library. `compiler` loads TVM, which takes seconds; `library` does not."""
