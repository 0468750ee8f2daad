"""Runs formulas on each library's arrays.

A backend supplies the steps, and may override a formula as a whole. The JAX backend compiles each
formula. The others have a function `run(job, beside, *arrays)`. Its `arrays` belong to NumPy or to
the backend's library, and its result is on the device of `beside`. A backend whose arrays can be
traced or lazy also carries out the job's `check`.
"""
