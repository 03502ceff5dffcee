from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skda._utils.threads import limit_threads


def get_blas_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.fixture
def executors():
    """Two Python threads, in a process whose BLAS has two threads and no active limit."""
    with ThreadPoolExecutor(1) as setter:
        limit = setter.submit(threadpool_limits, 2, "blas").result()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield first, second
    with limit:  # exiting restores the original count
        pass


@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
def test_overlapping_limits_restore_thread_count(executors, exit_order):
    before = get_blas_thread_counts()
    assert max(before) == 2
    limits = limit_threads(), limit_threads()
    for thread, limit in zip(executors, limits, strict=True):
        thread.submit(limit.__enter__).result()
        assert max(thread.submit(get_blas_thread_counts).result()) == 1
    for index in exit_order:
        executors[index].submit(limits[index].__exit__, None, None, None).result()
    assert get_blas_thread_counts() == before


def test_limit_survives_nested_limit_and_is_restored_after_error():
    with threadpool_limits(2, "blas"):
        before = get_blas_thread_counts()
        with limit_threads():
            with limit_threads():
                pass
            assert max(get_blas_thread_counts()) == 1
        with pytest.raises(ZeroDivisionError), limit_threads():
            _ = 1 / 0
        assert get_blas_thread_counts() == before
