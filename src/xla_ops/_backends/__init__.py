"""Runs kernels on arrays other than JAX's.

Each backend has `run(kernel, plan, beside, *arrays)`, where `arrays` are NumPy's or its own and the
result lies where `beside` does. One whose arrays can be traced also has `checked`.
"""
