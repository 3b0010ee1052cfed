"""Time one job side by side with its peers and its floors."""

import time
import timeit
from typing import NamedTuple

import numpy as np

_BURST_SECONDS = 0.02


class Timing(NamedTuple):
    """Median seconds of each, and the median over the rounds of their time over ours."""

    ours: float
    theirs: float
    ratio: float


def timer_of(call):
    """For a warm `call`: a function that times a short burst of it, and a first estimate."""
    estimate = timeit.timeit(call, number=1)
    number = max(1, int(_BURST_SECONDS / estimate))

    def timer():
        time.sleep(0.002)  # Until the threads of the last contender have left their cores.
        return timeit.timeit(call, number=number) / number

    return timer, estimate


def wait_until_idle(most_seconds=1):
    """A peer's threads spin after its call, OpenBLAS's for 0.1 s, and would take a core from us."""
    deadline = time.monotonic() + most_seconds
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(_BURST_SECONDS)
        if time.process_time() - used < _BURST_SECONDS / 10:
            return


def against_floor(call, forms, rounds=25, seconds=5):
    """Alternate the call with every form of a floor, of which the fastest counts."""
    calls = (call, *forms)
    for each in calls:
        each()
    timers, estimates = zip(*map(timer_of, calls), strict=True)
    rounds = min(rounds, max(3, int(seconds / sum(estimates))))
    times = np.array([[timer() for timer in timers] for _ in range(rounds)])
    ours, floor = times[:, 0], times[:, 1 + np.median(times[:, 1:], axis=0).argmin()]
    return Timing(np.median(ours), np.median(floor), np.median(floor / ours))


def agrees(trial, result, tolerance):
    if trial.answer is None or result is None:  # An update gives nothing.
        return True
    ours, theirs = (
        np.asarray(each, float).ravel() for each in (trial.answer(trial.call()), result)
    )
    return ours.shape == theirs.shape and np.allclose(
        theirs, ours, rtol=tolerance, atol=tolerance, equal_nan=True
    )


def against_peer(trial, forms, rounds=7):
    """The same for a peer's fastest form, and whether all agree with us. None without forms."""
    for _ in range(2):  # A stream's second batch is the first to be merged, which compiles.
        trial.call()
    (our_timer, our_estimate), results, all_agree = timer_of(trial.call), [], True
    for form in forms:
        # Peers that sum in float32 drift, so this catches only a peer doing another job.
        all_agree &= agrees(trial, form(), tolerance=0.1)
        their_timer, estimate = timer_of(form)
        far_behind = estimate > max(0.1, 6 * our_estimate)
        times = []
        for _ in range(1 if far_behind else rounds):
            wait_until_idle()
            ours = min(our_timer(), our_timer())
            times.append((ours, estimate if far_behind else min(their_timer(), their_timer())))
        ours, theirs = np.transpose(times)
        results.append(Timing(np.median(ours), np.median(theirs), np.median(theirs / ours)))
    return min(results, key=lambda result: result.ratio, default=None), all_agree
