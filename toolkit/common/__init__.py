"""What the runner and both subpackages share. Nothing here imports them, JAX or Numba."""
