"""The compiled loops behind `cpu_kernels`.

Numba has no bfloat16. Such a number is the upper half of a float32, so it travels as a uint16.
"""

import numba
import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint16]
Singles = NDArray[np.float32]

_inlined = numba.njit(inline="always")
# Full fast-math would reorder sums, and differently in fresh code than in code from the cache, so
# that a resumed run would not repeat the interrupted one.
_kernel = numba.njit(
    parallel=True, fastmath={"contract", "nnan", "ninf", "nsz"}, cache=True, error_model="numpy"
)


def use_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))


@_inlined
def _widen(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@_inlined
def _narrow(number: np.float32) -> np.uint16:
    return np.uint16(np.uint32(np.float32(number).view(np.uint32) + 0x8000) >> 16)


@_inlined
def _exp(power: np.float32) -> np.float32:
    """To five digits, in operations that the compiler turns into vector instructions."""
    twos = power * np.float32(1.442695)
    twos = twos if twos > np.float32(-60) else np.float32(-60)
    twos = twos if twos < np.float32(60) else np.float32(60)
    whole = np.rint(twos)
    rest = (twos - whole) * np.float32(0.6931472)
    series = np.float32(1 / 6) + rest * np.float32(1 / 24)
    series = np.float32(1) + rest * (np.float32(1) + rest * (np.float32(0.5) + rest * series))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@_inlined
def _folded(terms: Singles) -> np.float32:
    """The sum of `terms`, which are used up. Adding halves has a fixed order, and vectorises."""
    count = len(terms)
    while count > 16:
        half = count // 2
        lower, upper = terms[:half], terms[count - half : count]
        for place in range(half):
            lower[place] += upper[place]
        count -= half
    total = np.float32(0)
    for place in range(count):
        total += terms[place]
    return total


@_inlined
def _rank(bits: np.uint16) -> np.uint16:
    """An integer that sorts like the number."""
    return np.uint16(bits ^ np.uint16((np.int16(bits) >> 15) | 0x8000))


@_inlined
def _of_rank(rank: np.uint16) -> np.float32:
    return _widen(np.uint16(rank ^ (0x8000 if rank >= 0x8000 else 0xFFFF)))


@_kernel
def softmax(scores: Bits, visible: NDArray[np.uint8], scale: np.float32) -> None:
    rows, heads, queries, keys = scores.shape
    for head in numba.prange(rows * heads):
        row = np.int64(head) // heads
        weights, terms = np.empty(keys, np.float32), np.empty(keys, np.float32)
        for query in range(queries):
            line, seen = scores[row, np.int64(head) % heads, query], visible[row, query]
            # The compiler vectorises a maximum of integers, but not one of floats.
            highest = np.uint16(0)
            for key in range(keys):
                highest = max(highest, np.uint16(_rank(line[key]) * seen[key]))
            top = _of_rank(highest)
            for key in range(keys):
                weight = _exp((_widen(line[key]) - top) * scale)
                weights[key] = terms[key] = weight if seen[key] else np.float32(0)
            share = np.float32(1) / _folded(terms)
            for key in range(keys):
                line[key] = _narrow(weights[key] * share)


@_kernel
def rms_norm(hidden: Singles, weight: Singles, epsilon: np.float32, normed: Bits) -> None:
    rows, width = hidden.shape
    for row in numba.prange(rows):
        line, result, squares = hidden[row], normed[row], np.empty(width, np.float32)
        for column in range(width):
            squares[column] = line[column] * line[column]
        scale = np.float32(1) / np.sqrt(_folded(squares) / np.float32(width) + epsilon)
        for column in range(width):
            result[column] = _narrow(line[column] * scale * weight[column])


@_kernel
def gated_silu(gates: Bits, ups: Bits) -> None:
    for row in numba.prange(len(gates)):
        line, up = gates[row], ups[row]
        for column in range(len(line)):
            gate = _widen(line[column])
            line[column] = _narrow(gate * _widen(up[column]) / (np.float32(1) + _exp(-gate)))


@_kernel
def rotate(tokens: Bits, cosines: Singles, sines: Singles) -> None:
    count, heads, width = tokens.shape
    for token in numba.prange(count):
        cosine, sine = cosines[token], sines[token]
        for head in range(heads):
            firsts, seconds = tokens[token, head, : width // 2], tokens[token, head, width // 2 :]
            for pair in range(len(firsts)):
                first, second = _widen(firsts[pair]), _widen(seconds[pair])
                firsts[pair] = _narrow(first * cosine[pair] - second * sine[pair])
                seconds[pair] = _narrow(second * cosine[pair] + first * sine[pair])


@_kernel
def accumulate(totals: Singles, addends: Bits) -> None:
    for row in numba.prange(len(totals)):
        total, addend = totals[row], addends[row]
        for column in range(len(total)):
            total[column] += _widen(addend[column])
