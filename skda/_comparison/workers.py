"""Running tasks on joblib's workers, which may issue warnings or be terminated."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from joblib import effective_n_jobs
from joblib.externals.loky.process_executor import TerminatedWorkerError
from sklearn.utils.parallel import Parallel, delayed

type Record = dict[str, Any]
type Task = Callable[[], Record]
type CaughtWarnings = list[tuple[str, type[Warning]]]
type TaskResult = tuple[int, Record, CaughtWarnings]


def run_tasks(tasks: Iterable[tuple[int, Task]], n_jobs: int | None) -> Iterator[TaskResult]:
    """Yield each call's index, record and warnings as it completes.

    The record of a call that kills its worker holds only an error.
    """
    pending = iter(tasks)
    unfinished: dict[int, Task] = {}

    def start_tasks() -> Iterator[tuple[int, Task]]:
        for index, task in pending:
            unfinished[index] = task
            yield index, task

    while True:
        try:
            for index, record, caught in _dispatch_tasks(start_tasks(), n_jobs):
                del unfinished[index]
                yield index, record, caught
            return
        except TerminatedWorkerError:  # joblib stops all workers, and does not identify the task
            while unfinished:
                index, task = unfinished.popitem()
                try:
                    yield from _dispatch_tasks(iter([(index, task)]), n_jobs)
                except TerminatedWorkerError:
                    error = (
                        "The worker process died, possibly out of memory. Use fewer jobs or rows."
                    )
                    yield index, {"error": error}, []


def _dispatch_tasks(tasks: Iterator[tuple[int, Task]], n_jobs: int | None) -> Iterator[TaskResult]:
    jobs = (delayed(_run_task)(index, task, os.getpid()) for index, task in tasks)
    try:
        parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    except ValueError:  # the multiprocessing backend has no generators
        while batch := list(islice(jobs, 4 * effective_n_jobs(n_jobs))):
            yield from Parallel(n_jobs, batch_size=1)(batch)
    else:
        yield from parallel(jobs)


def _run_task(index: int, task: Task, caller_pid: int) -> TaskResult:
    """Run a task, and return its warnings for the process `caller_pid`."""
    if os.getpid() == caller_pid and threading.current_thread() is not threading.main_thread():
        return index, task(), []  # catching warnings is not thread-safe, and the caller sees them
    with warnings.catch_warnings(record=True) as caught:
        record = task()
    return index, record, [(str(warning.message), warning.category) for warning in caught]
