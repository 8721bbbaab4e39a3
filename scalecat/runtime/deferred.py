"""Put off importing a module that a library imports at its top, and that most commands never use.

This changes `sys.modules`, so it is only for processes that are ours: the command line and its local workers.
"""

import sys
import threading
from importlib import import_module
from types import ModuleType
from typing import Any

# scikit-learn imports this whatever is asked of it. It takes about a quarter of the time of all our imports.
SELDOM_USED = "scipy.stats"

_lock = threading.Lock()


class _StandIn(ModuleType):
    """`importlib.util.LazyLoader` would not do, since it takes any further `import` statement for a use."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for this
            raise AttributeError(name)
        with _lock:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def defer_import(name: str = SELDOM_USED) -> None:
    """The module is imported when one of its names is first used."""
    sys.modules.setdefault(name, _StandIn(name))
