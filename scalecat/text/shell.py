"""Commands that a person can paste into a shell."""

import shlex
from collections.abc import Iterable


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "\\'":
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))


def shell_words(words: Iterable[str]) -> str:
    """A character that cannot be shown, such as a no-break space, is written as its bytes in `$'...'` quotes."""
    return " ".join(shlex.quote(word) if word.isprintable() else f"$'{''.join(map(_escaped, word))}'" for word in words)


def flag_words(flag: str, value: str) -> list[str]:
    """A value that begins with a dash would be taken for another flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]
