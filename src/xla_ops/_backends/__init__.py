"""Runs formulas on each library's arrays.

A backend supplies the steps, and may override a formula as a whole. JAX's compiles. The others
have `run(job, beside, *arrays)`: `arrays` are NumPy's or their own, and the result lies where
`beside` does. One whose arrays can be traced also carries out the job's `check`.
"""
