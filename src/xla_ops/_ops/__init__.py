"""The public functions: one module for each family, with its signatures, docstrings and planners.

A function reads its arguments, asks a planner for a `Call`, and runs that on the arrays.
"""
