"""Runs formulas on JAX arrays: `compile` jits each, with its override from `overrides`."""
