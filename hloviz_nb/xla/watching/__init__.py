"""Explains the compiles of running code and records its calls, without changing what it does.

The record of compiles rests on ``jax.monitoring``, which is public. All else comes from JAX's
private frames and functions. Where those change, a detail is lost, and the user's code goes on.
"""
