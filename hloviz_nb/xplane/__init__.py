"""Reads the traces that ``jax.profiler`` writes, without JAX."""
