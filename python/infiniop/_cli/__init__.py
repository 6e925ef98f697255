"""The `infiniop` command."""
