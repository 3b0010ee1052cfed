"""Keep Ctrl-C working through a long call that cannot be cut into short ones."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait

_POLL_SECONDS = 0.1  # On Windows, a wait without a limit does not end for a signal.


def interruptibly[Result](call: Callable[[], Result]) -> Result:
    """Run it on another thread. If this one is interrupted, it runs on, and nobody sees its end."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # Not a daemon: native code that runs on while the interpreter exits can crash it.
    worker = threading.Thread(target=run, name="rsquared call")
    try:
        worker.start()
    except RuntimeError:  # The interpreter is exiting, or the system has no thread to spare.
        return call()
    while not wait([outcome], _POLL_SECONDS).done:
        pass
    worker.join()
    return outcome.result()
