"""The only code that touches the full tensor: one store, and the views of it that the solvers read."""
