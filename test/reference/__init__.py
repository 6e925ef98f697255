"""The operators' definitions in float64 NumPy, one module a family. None uses the library."""
