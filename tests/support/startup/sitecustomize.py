"""Runs at the start of each Python that the tests start: kernels, commands and child processes."""

import atexit
import gc
import os

# The collector would walk the objects of JAX again and again while it is imported, and at exit.
if thresholds := os.environ.get("TEST_GC_THRESHOLDS"):
    gc.set_threshold(*map(int, thresholds.split()))
atexit.register(gc.freeze)
