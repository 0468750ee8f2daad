"""Runs kernels on JAX arrays: `compiling` jits each, with its override from `overrides`."""
