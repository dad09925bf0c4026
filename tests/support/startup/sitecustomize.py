"""Runs at the start of each Python that the tests start: kernels, commands and child processes."""

import atexit
import gc

# The collector would walk the objects of JAX again and again while it is imported, and at exit.
gc.set_threshold(50_000, 20, 20)
atexit.register(gc.freeze)
