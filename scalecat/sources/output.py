"""The former name of `scalecat.outputs.tables`."""

import sys
from importlib import import_module

sys.modules[__name__] = import_module("scalecat.outputs.tables")
