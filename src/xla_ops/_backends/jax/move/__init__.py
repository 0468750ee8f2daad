"""The primitive behind rolls, shifts, turns and partial flips, and its lowerings."""
