"""Reasons about what a program computes, on its jaxpr, where causes are still plain."""
