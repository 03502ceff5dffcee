"""The `skda` command."""

import io
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from skda._cli.arguments import make_parser
from skda._cli.messages import capture_warnings, print_note

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. Return 0, or 1 if a compared method failed, or 2 after a user's error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with capture_warnings(), _exit_on_sigterm():
            args = make_parser().parse_args(argv)
            status = args.command(args)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        print_note("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        return 141
    except OSError as error:
        print_note(f"error: {f'{error.filename}: {error.strerror}' if error.filename else error}")
    except (ValueError, ImportError, FloatingPointError) as error:
        print_note(f"error: {error}")
    except MemoryError:
        print_note("error: out of memory. Use fewer rows or columns in the labelled files.")
    return 2


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that temporary files are deleted and workers stopped."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
