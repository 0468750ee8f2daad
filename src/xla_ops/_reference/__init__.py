"""Every op as a pure function over an array API namespace: the definition of what it computes.

A kernel takes `(xp, plan, *arrays)` and validates nothing. An integer operand may have any integer
dtype and hold anything, and one whose shape leads `x.shape` gives each example its own value.
"""
