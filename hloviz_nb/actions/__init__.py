"""The operations on a program: compile, recompile, profile, run and export."""
