"""XLA lowerings: everything that is specific to running on JAX arrays."""
