"""Checks of what is given to a flag, as argparse types."""

import argparse
from collections.abc import Callable


class Once(argparse.Action):
    """The action of every flag that takes one value. argparse's own would keep the last, and lose the first."""

    def __call__(self, _: object, args: argparse.Namespace, value: object, flag: str | None = None) -> None:  # type: ignore[override]
        if vars(args).setdefault("given", {}).setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, "it takes one value, and is given twice. Leave one out")
        setattr(args, self.dest, value)


class OneOrSeveral(argparse.Action):
    """Gives a string for a flag that is given once, and a list for one that is repeated."""

    def __call__(self, _: object, args: argparse.Namespace, value: object, flag: str | None = None) -> None:  # type: ignore[override]
        values = vars(args).setdefault("given", {}).setdefault(self.dest, [])
        if value not in values:
            values.append(value)
        setattr(args, self.dest, values if len(values) > 1 else value)


class Renaming(argparse.Action):
    def __call__(self, _: object, args: argparse.Namespace, text: object, flag: str | None = None) -> None:  # type: ignore[override]
        old, _, new = str(text).partition("=")
        if not old or not new.strip():
            raise argparse.ArgumentError(self, f"{text!r} is not OLD=NEW, such as biling=billing")
        if (args.rename or {}).get(old, new) != new:
            raise argparse.ArgumentError(self, f"{old!r} is given two new names")
        args.rename = {**(args.rename or {}), old: new}


def at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest} up")
        return int(text)

    return whole_number


def port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def size(text: str) -> int:
    from dask.utils import parse_bytes

    try:
        value = int(parse_bytes(text))
        if value > 0:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 64MiB or 2GB")


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return float(text)


def encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding such as utf-8 or cp1252") from None
    return text


def class_shares(text: str) -> dict[str, float]:
    try:
        pairs = [(name.strip(), float(share)) for name, share in (item.rsplit("=", 1) for item in text.split(","))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as ham=0.9,spam=0.1") from None
    if len(dict(pairs)) < len(set(pairs)):
        raise argparse.ArgumentTypeError(f"{text!r} gives a class two shares")
    return dict(pairs)
