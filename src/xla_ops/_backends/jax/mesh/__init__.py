"""Keeps shardings, and runs formulas on meshes with explicit axes."""
