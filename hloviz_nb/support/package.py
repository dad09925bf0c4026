"""This package's version, where it is installed, and what its folders hold."""

from __future__ import annotations

import importlib
import os
import pkgutil
from pathlib import Path
from types import ModuleType

VERSION = "0.3.0"
PACKAGE_FOLDER = Path(__file__).parent.parent
PACKAGE_PREFIX = f"{PACKAGE_FOLDER}{os.sep}"
"""What the paths of our own files start with."""
PACKAGE_NAME = PACKAGE_FOLDER.name


def modules_in(package: ModuleType) -> dict[str, ModuleType]:
    """Imports each module of a package, and returns them by name."""
    names = (module.name for module in pkgutil.iter_modules(package.__path__))
    return {name: importlib.import_module(f"{package.__name__}.{name}") for name in names}
