"""Users' text as it may be shown in a terminal or a report."""


def printable(text: str) -> str:
    """Labels and file names come from users' data, and must not drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
