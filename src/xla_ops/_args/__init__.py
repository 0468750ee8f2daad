"""Reads and checks arguments, and words the errors. `op` names the caller in them.

No reader runs a formula: what cannot be read now is handed on untouched.
"""
