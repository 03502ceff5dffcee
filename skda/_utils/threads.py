"""A temporary limit of one thread on BLAS and OpenMP."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_get_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextmanager
def limit_threads() -> Iterator[None]:
    """Run many small products and small trees on one thread, where the pools would compete.

    Some libraries keep a limit per process, which only the thread that set it can lift. So a
    library that is at one thread already is left alone: restoring that count later would make
    another thread's limit permanent.
    """
    with _LOCK:
        controller = _get_controller()
        paths = [pool.filepath for pool in controller.lib_controllers if pool.num_threads != 1]
        limit = controller.select(filepath=paths).limit(limits=1) if paths else nullcontext()
    with limit:
        yield
