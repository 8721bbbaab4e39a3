import sys

from scalecat.cli import entry_point

if __name__ == "__main__":
    sys.exit(entry_point())
