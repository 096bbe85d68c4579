"""Plain C for CPUs with vector units, in loops that GCC and Clang vectorize at -O3."""
