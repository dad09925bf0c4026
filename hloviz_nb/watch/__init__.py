"""Watches running code, as ``%%hlo`` and ``watch_compiles`` do."""
