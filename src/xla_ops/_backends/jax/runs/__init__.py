"""JAX's rules and lowerings for the steps along runs."""
