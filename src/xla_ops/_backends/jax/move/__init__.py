"""JAX's rules and lowerings for the steps that roll, shift, turn and flip."""
