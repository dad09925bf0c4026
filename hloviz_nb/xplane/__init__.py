"""Reads the profiles that ``jax.profiler`` writes, without JAX."""
