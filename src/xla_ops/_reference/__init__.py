"""Every op as a pure function over a backend's steps: the definition of what it computes.

A formula takes `(steps, plan, *arrays)` and validates nothing. An integer operand whose values are
not known may have any integer dtype and hold anything. One whose shape leads `x.shape` gives each
example its own value.
"""
