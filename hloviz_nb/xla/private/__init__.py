"""All that rests on JAX's private names, and so may break with a new version of JAX.

Importing this package does not import JAX. No other folder may use such a name.
"""
