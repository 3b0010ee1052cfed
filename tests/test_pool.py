import threading
import time

import pytest

from rsquared._engine.pool import run_in_order


def test_results_are_taken_in_order_and_few_wait_for_a_stalled_task():
    started, finished, threads = [], [], set()

    def task(number):
        started.append(number)
        threads.add(threading.get_ident())
        if number == 5:
            time.sleep(0.3)
            finished.append(("started by then", len(started) < 25))
        return lambda: finished.append(number)

    run_in_order(task, 200, threads=3)
    assert finished == [*range(5), ("started by then", True), *range(5, 200)]
    assert len(threads) > 1


def test_an_error_in_a_helper_reaches_the_caller_and_stops_the_rest():
    caller, started = threading.get_ident(), []

    def task(number):
        started.append(number)
        time.sleep(0.001)
        if threading.get_ident() != caller:
            raise OSError("in a helper")

    with pytest.raises(OSError, match="in a helper"):
        run_in_order(task, 10_000, threads=2)
    assert len(started) < 10_000
