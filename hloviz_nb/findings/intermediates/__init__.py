"""Why a large intermediate is there, and what to do about it, for ``large-intermediate``."""
