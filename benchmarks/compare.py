"""Time one job side by side with its peers and with a bare read."""

import statistics
import time
import timeit

import numpy as np

from .read import readers

_BURST_SECONDS = 0.02


def _timer(call):
    """Warm `call` up. Return a function that times a short burst of it, and a first estimate."""
    call()
    estimate = timeit.timeit(call, number=1)
    number = max(1, int(_BURST_SECONDS / estimate))
    return lambda: timeit.timeit(call, number=number) / number


def _agrees(result, expected):
    """Peers that sum in float32 drift, so this catches only a peer doing another job."""
    return np.allclose(np.asarray(result, float).ravel(), expected, rtol=0.25, atol=0.05)


def against_read(call, data, rounds=25):
    """Median seconds of the call and of the read, and the median of their ratio in each round."""
    timers = [_timer(each) for each in (call, *readers(data.arrays()))]
    times = np.array([[timer() for timer in timers] for _ in range(rounds)])
    ours, read = times[:, 0], times[:, 1 + np.median(times[:, 1:], axis=0).argmin()]
    return np.median(ours), np.median(read), np.median(ours / read)


def against_peer(call, data, function, peer, rounds=5):
    """The same for a peer, with the ratio as peer over ours; or None if it cannot do the job."""
    results = []
    for form in peer(data, function):
        if function != "update" and not _agrees(form(), data.call("r2_score")()):
            print(f"  (the result of {peer.__name__} is far off, but its time still counts)")
        timers, times = (_timer(call), _timer(form)), []
        for _ in range(rounds):
            time.sleep(0.15)  # The peer's idle threads spin for a while, and would slow us down.
            times.append([min(timer(), timer()) for timer in timers])
            if times[-1][1] > 0.3 and times[-1][1] > 8 * times[-1][0]:
                break
        ours, theirs = np.transpose(times)
        results.append((np.median(ours), np.median(theirs), statistics.median(theirs / ours)))
    return min(results, key=lambda result: result[2], default=None)
