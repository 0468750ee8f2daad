"""Keeps shardings, and runs kernels on meshes with explicit axes."""
