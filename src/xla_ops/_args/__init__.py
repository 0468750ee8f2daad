"""Reads and checks arguments, and words the errors. `op` is the function name in each message.

No reader runs a formula. A value that cannot be read now is passed on unchanged.
"""
