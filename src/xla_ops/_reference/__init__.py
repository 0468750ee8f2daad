"""Defines what every op computes, as a pure function over a backend's steps.

A formula takes `(steps, plan, *arrays)` and validates nothing. An integer operand whose values are
not known may have any integer dtype and hold anything. An operand whose shape matches the first
axes of `x` gives each example its own value.
"""
