"""Time one job side by side with its peers and with a bare read."""

import sys
import time
import timeit

import numpy as np

from .read import readers

_BURST_SECONDS = 0.02


def _timer(call):
    """For a warm `call`: a function that times a short burst of it, and a first estimate."""
    estimate = timeit.timeit(call, number=1)
    number = max(1, int(_BURST_SECONDS / estimate))

    def timer():
        time.sleep(0.002)  # Until the threads of the last contender have left their cores.
        return timeit.timeit(call, number=number) / number

    return timer, estimate


def _agrees(result, expected):
    """Peers that sum in float32 drift, so this catches only a peer doing another job."""
    return np.allclose(np.asarray(result, float).ravel(), expected, rtol=0.25, atol=0.05)


def against_read(call, data, rounds=25):
    """Median seconds of the call and of the read, and the median of their ratio in each round."""
    calls = (call, *readers(data.arrays()))
    for each in calls:
        each()
    timers = [_timer(each)[0] for each in calls]
    times = np.array([[timer() for timer in timers] for _ in range(rounds)])
    ours, read = times[:, 0], times[:, 1 + np.median(times[:, 1:], axis=0).argmin()]
    return np.median(ours), np.median(read), np.median(ours / read)


def against_peer(call, data, function, peer, rounds=7):
    """The same for a peer, with the ratio as peer over ours; or None if it cannot do the job."""
    call()
    (our_timer, our_estimate), results = _timer(call), []
    for form in peer(data, function):
        result = form()
        if function != "update" and not _agrees(result, data.call("r2_score")()):
            print(f"{peer.__name__} gives a result far off; its time still counts", file=sys.stderr)
        their_timer, estimate = _timer(form)
        far_behind = estimate > max(0.1, 6 * our_estimate)
        times = []
        for _ in range(1 if far_behind else rounds):
            time.sleep(0.15)  # The peer's idle threads spin for a while, and would slow us down.
            ours = min(our_timer(), our_timer())
            times.append((ours, estimate if far_behind else min(their_timer(), their_timer())))
        ours, theirs = np.transpose(times)
        results.append((np.median(ours), np.median(theirs), np.median(theirs / ours)))
    return min(results, key=lambda result: result[2], default=None)
