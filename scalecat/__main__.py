import os
import sys

if __name__ == "__main__":
    # `python -m` looks in the working folder first, where a user's `random.py` would pass for Python's own.
    if not sys.flags.safe_path and sys.path[0] != os.path.dirname(os.path.dirname(__file__)):
        del sys.path[0]

    from scalecat.cli import entry_point

    sys.exit(entry_point())
