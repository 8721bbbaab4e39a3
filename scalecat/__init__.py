"""Categorise very large text corpora from very few labels."""

import lazy_loader

__version__ = "0.3.0"

# The public names are in `__init__.pyi`. Each is imported on first use, so that `scalecat --help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
