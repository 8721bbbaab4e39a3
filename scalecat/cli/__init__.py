"""The command line. Each command's module is imported only when it runs."""

import gc
import io
import json
import logging
import os
import shutil
import signal
import sys
import uuid
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module

import psutil

from scalecat.api.running import PRELOAD
from scalecat.cli.arguments import COMMANDS, expects_processes, parser
from scalecat.cli.console import Terminal, say, show_warning, shown
from scalecat.errors import ScalecatError, ScalecatWarning, showing_flags
from scalecat.runtime.forkserver import defer_import, start_early, tune_allocator
from scalecat.runtime.progress import watching

LEAST_ADDRESS_SPACE = 1.5e9  # bytes. With less, compiled libraries abort the process and leave no error to catch
LIMITED = (
    "`ulimit -v` allows {:,} kB of address space, and the libraries reserve far more than they use. "
    "Lift that limit, and bound the memory with --memory-limit."
)


def _address_space() -> int | None:
    """The bytes that `ulimit -v` allows, if it is set."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return None
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    return None if limit == psutil.RLIM_INFINITY else limit


def entry_point() -> int:
    """`main`, in a process that is ours to tune."""
    # By default idle BLAS threads spin for a while, on the cores that the workers need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    gc.set_threshold(100_000)  # collections take a quarter of the time of importing
    defer_import()
    tune_allocator()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirect on Windows has a code page, which lacks most scripts
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.disable()  # Dask would log what the one error message says, with a traceback
    try:
        return main()
    finally:
        gc.freeze()  # and most of that of exiting


@showing_flags()
def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    if (limit := _address_space()) and limit < LEAST_ADDRESS_SPACE and args.command != "info":
        say(f"scalecat: error: {LIMITED.format(limit // 1024)}")
        return 2
    if expects_processes(args):
        start_early(PRELOAD)
    try:
        from scalecat.store.overwriting import forced  # not at the top: `--help` needs no fsspec

        module = import_module(f"scalecat.cli.{COMMANDS[args.command].module}")
        run, describe = getattr(module, args.command), getattr(module, f"describe_{args.command}")
        with warnings.catch_warnings(), _spooled(args), forced(getattr(args, "force", False)), watching(Terminal()):
            warnings.simplefilter("always", ScalecatWarning)
            warnings.showwarning = show_warning
            result = run(args)
        if getattr(args, "output", None) != "-":
            print(json.dumps(result, indent=2) if args.json else "\n".join(map(shown, describe(result))))
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        say("scalecat: interrupted. The same command resumes from what was finished.")
        return 130
    except Exception as error:
        if not (message := _message_of(error)):
            raise
        say(f"scalecat: error: {message}")
        return 2
    return 0


def _message_of(error: Exception) -> object:
    """The cause and the remedy, if the user can put the matter right."""
    from scalecat.store.faults import explain

    if isinstance(error, ScalecatError):
        return error
    # A library that cannot load or start a thread under such a limit raises anything.
    if (limit := _address_space()) and not isinstance(error, OSError):
        return f"{type(error).__name__}: {error}. {LIMITED.format(limit // 1024)}"
    if isinstance(error, MemoryError):
        return "The memory ran out. Give a smaller --block-size, or use a larger machine."
    if isinstance(error, OSError) and not explain(error):
        return f"{error}. Check the path, its permissions and the free space, then run again."
    return explain(error)


@contextmanager
def _spooled(args: Namespace) -> Iterator[None]:
    """Stand a file in for standard input, since workers read their sources themselves."""
    lists = [getattr(args, name, []) for name in ("sources", "unlabeled")]
    if (count := sum(paths.count("-") for paths in lists)) == 0:
        yield
        return
    if count > 1:
        raise ScalecatError("Standard input can be read only once. Give `-` once.")
    from scalecat.store.files import absolute, remove, write_whole
    from scalecat.store.private import private_folder

    with ExitStack() as stack:
        if args.work_dir is None:
            folder = stack.enter_context(private_folder())
        else:  # Workers on other machines may have to see it.
            folder = f"{absolute(args.work_dir)}/scalecat-{uuid.uuid4().hex[:12]}"
            stack.callback(remove, folder)
        with write_whole(f"{folder}/stdin") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        for paths in lists:
            paths[:] = [f"{folder}/stdin" if path == "-" else path for path in paths]
        yield
