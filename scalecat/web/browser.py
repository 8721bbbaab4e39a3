"""Open the page in a browser, without its token in the browser's arguments, which every user can list."""

import atexit
import html
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path

from scalecat.store.private import private_folder


def open_page(address: str) -> None:
    """The browser is given a private file that leads to `address`. The file lasts as long as this process."""
    stack = ExitStack()
    atexit.register(stack.close)
    file, link = Path(stack.enter_context(private_folder()), "scalecat.html"), html.escape(address)
    file.write_text(
        f'<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={link}">'
        f'<title>scalecat</title><a href="{link}">Open the labelling page</a>',
        encoding="utf-8",
    )
    threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()  # some browsers do not return
