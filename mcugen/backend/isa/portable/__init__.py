"""Plain C for any compiler and any type."""
