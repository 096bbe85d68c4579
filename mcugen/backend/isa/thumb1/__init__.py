"""Armv6-M: eight registers that every instruction can use, and a multiply that keeps only the low word."""
