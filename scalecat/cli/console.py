"""What people see: progress and warnings on stderr, and results on stdout."""

import math
import sys
from time import monotonic
from typing import TYPE_CHECKING, Any

from scalecat.errors import printable, without_tokens

if TYPE_CHECKING:
    from tqdm import tqdm

Result = dict[str, Any]  # what a command's `run` returns: `--json` prints it, and `describe` puts it in words
SECONDS_BETWEEN_LINES = 60  # of progress, where there is no terminal for a bar


def say(message: str) -> None:
    clear_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_progress_bar + printable(without_tokens(message)), file=sys.stderr, flush=True)


def shown(line: str) -> str:
    """A line of a result. It may ask for a blank line before or after it, and any other control character is data."""
    return "\n" * line.startswith("\n") + printable(line.strip("\n")) + "\n" * line.endswith("\n")


def show_warning(message: Warning | str, *details: object, **more: object) -> None:
    say(f"scalecat: warning: {message}")


class Terminal:
    """A watcher that shows the dashboard's address, and the time left of the pass that is running.

    A terminal gets a bar. A log gets a line as soon as a pass proves long, and then one now and then.
    """

    def __init__(self) -> None:
        self.bar: tqdm | None = None
        self.next_line = -math.inf  # when the log may get one

    def __call__(self, event: dict[str, Any]) -> None:
        if "dashboard" in event:
            say(f"Dashboard: {event['dashboard']}")
        if "ended" in event:
            self.close()
        if "stage" in event:
            (self._draw if sys.stderr.isatty() else self._log)(event)

    def _log(self, event: dict[str, Any]) -> None:
        if event["done"] == 0:
            self.next_line = -math.inf
        elif event["left"] and monotonic() >= self.next_line:
            self.next_line = monotonic() + SECONDS_BETWEEN_LINES
            say(f"{event['stage']}: {event['done']:,} of {event['total']:,} {event['unit']}, {event['left']} left")

    def _draw(self, event: dict[str, Any]) -> None:
        if event["done"] == 0:
            from tqdm import tqdm

            self.close()
            unit = "B" if event["unit"] == "bytes" else f" {event['unit']}"
            self.bar = tqdm(desc=event["stage"], total=event["total"], unit=unit, unit_scale=True, leave=False)
        if self.bar is not None:
            self.bar.update(event["done"] - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
