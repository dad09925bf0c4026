"""Reads the name of a parameter, which JAX gives as its path in the arguments' pytree."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from .scopes import shallow

_STEP = re.compile(r"""\[\\?['"](.*?)\\?['"]\]|\[(?:<flat index )?([^\]>]*)>?\]|\.?([^.\[]+)""")
_PATH = re.compile(r"\w+[\[.]")
_WRAPPERS = ("value", "raw_value", "_raw_value")
"""The attributes under which Flax keeps a variable's array."""
_NUMBER = re.compile(r"_?\d+$")
_LONGEST_STEP = 16
_LONGEST_NAME = 24


@lru_cache(maxsize=8192)
def path_of(parameter_name: str) -> tuple[str, ...]:
    """``("params", "layers", "3", "w")`` for ``params['layers'][3].w``."""
    if not _PATH.match(parameter_name):
        return (parameter_name,)  # XLA gives some parameters the name of an operation
    steps = ["".join(groups) for groups in _STEP.findall(parameter_name)]
    if len(steps) > 1 and steps[-1] in _WRAPPERS and parameter_name.endswith(steps[-1]):
        steps.pop()
    return shallow(steps) or (parameter_name,)


def argument_of(parameter_name: str) -> str:
    """The Python argument that holds the array: ``params``, or ``args[0]``."""
    first, *rest = path_of(parameter_name)
    return f"{first}[{rest[0]}]" if first in ("args", "kwargs") and rest else first


def short_names(parameter_names: Sequence[str]) -> list[str]:
    """A title for each parameter, such as ``Block_0/query/bias``.

    A long step of the paths is left out if they still differ without it, and so is the name of the
    argument in a path that is long even then.
    """
    paths = list(map(path_of, parameter_names))
    count = len(set(paths))
    long = {_NUMBER.sub("", step) for path in paths for step in path[1:-1]}
    for family in sorted((step for step in long if len(step) > _LONGEST_STEP), key=len)[::-1]:
        shorter = [_without(family, path) for path in paths]
        if len(set(shorter)) == count:
            paths = shorter
    names = ["/".join(path) for path in paths]
    tails = ["/".join(path[1:]) for path in paths]
    uses = Counter([*names, *tails])
    return [
        tail if len(name) > _LONGEST_NAME and tail and uses[tail] == 1 else name
        for name, tail in zip(names, tails, strict=True)
    ]


def _without(family: str, path: tuple[str, ...]) -> tuple[str, ...]:
    """Leaves out the steps that are ``family`` and a number, but never the first or the last."""
    ends = 0, len(path) - 1
    return tuple(s for n, s in enumerate(path) if n in ends or _NUMBER.sub("", s) != family)
