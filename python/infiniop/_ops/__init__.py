"""The operators, in one module for each family of src/ops."""
