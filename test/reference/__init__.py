"""Definitions in float64 NumPy that several test modules share. None uses the library."""
