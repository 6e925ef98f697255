"""A runner for the Llama family whose tensor arithmetic and sampling are all infiniop's."""
