"""The primitives behind ragged ops, and their native and portable lowerings."""
