"""The floor for any job: a bare threaded sum of its bytes, as 64-bit integers."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import rsquared as rs


@functools.cache
def _summer(streams):
    @numba.njit(nogil=True)
    def total(pieces):
        result = 0
        for piece in pieces:
            length = len(piece) // streams
            for position in range(length):
                for stream in range(streams):
                    result += piece[np.uint64(stream * length + position)]
        return result

    return total


def _words(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    data = array.ravel(order="K").view(np.uint8)
    return data[: len(data) // 8 * 8].view(np.int64)


def bytes_read(arrays):
    return sum(_words(array).nbytes for array in arrays)


@functools.cache
def _pool():
    return ThreadPoolExecutor(rs.get_num_threads())


def readers(arrays):
    """Calls that sum 1, 2 and 4 streams at once on each thread. The fastest one counts."""
    threads = rs.get_num_threads()
    shares = [numba.typed.List() for _ in range(threads)]
    for number, words in enumerate(map(_words, arrays)):
        if len(arrays) > 4 * threads:
            shares[number % threads].append(words)
        else:
            for share, piece in zip(shares, np.array_split(words, threads), strict=True):
                share.append(piece)

    def read(total):
        others = [_pool().submit(total, share) for share in shares[1:]]
        return total(shares[0]) + sum(other.result() for other in others)

    return [functools.partial(read, _summer(streams)) for streams in (1, 2, 4)]
