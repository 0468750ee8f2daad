"""Every op as a pure function over an array API namespace: the definition of what it computes.

A kernel takes `(xp, plan, *arrays)` and validates nothing. An unread integer operand may have any
integer dtype and hold anything. One whose shape leads `x.shape` gives each example its own value.
"""
