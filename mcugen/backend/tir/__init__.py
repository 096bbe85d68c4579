"""Builds TIR functions, and prints them as plain C through TVM's C target."""
