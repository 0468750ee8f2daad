"""Runs kernels on each library's arrays. The backends know nothing of each other.

Each has one table of overrides for the reference kernels. JAX's compiles, and the others have
`run(job, beside, *arrays)`: `arrays` are NumPy's or its own, and the result lies where `beside`
does. One whose arrays can be traced also has `checked`.
"""
