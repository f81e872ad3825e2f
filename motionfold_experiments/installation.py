"""The location of the installed packages and recipes. Imports only the standard library."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

INSTALL_DIRECTORY = Path(__file__).resolve().parents[1]
TOP_LEVEL_PACKAGES = ("callbacks", "datamodules", "lightning_modules")


def import_top_level_packages() -> None:
    """Import `TOP_LEVEL_PACKAGES` from `INSTALL_DIRECTORY`.

    Their names are generic, so a user's module on `sys.path`, such as callbacks.py, would
    otherwise shadow them.
    """
    for name in TOP_LEVEL_PACKAGES:
        if name not in sys.modules:
            spec = PathFinder.find_spec(name, [str(INSTALL_DIRECTORY)])
            assert spec is not None
            assert spec.loader is not None
            sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
