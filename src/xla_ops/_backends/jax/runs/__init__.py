"""The primitives behind ragged ops, and their native and loop-free lowerings."""
