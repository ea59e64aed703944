"""From stored values to real ones, in as little memory as holds them."""

import numpy as np
from numpy.typing import ArrayLike


def rescale(stored: np.ndarray, slope: ArrayLike, intercept: ArrayLike) -> np.ndarray:
    """`stored * slope + intercept`, as int16 if that is exact and as float32 otherwise. `stored` may be overwritten."""
    slopes, intercepts = np.asarray(slope, dtype=float), np.asarray(intercept, dtype=float)
    if (slopes == 1).all() and (intercepts == 0).all():
        return stored
    if stored.dtype.kind in "iu" and not (slopes % 1).any() and not (intercepts % 1).any():
        ends = np.array([end * slopes + intercepts for end in (stored.min(), stored.max())])
        if ends.min() >= -(2**15) and ends.max() < 2**15:
            # Steps on the way may wrap around, which cancels out because the result fits.
            values = stored.view(np.int16) if stored.itemsize == 2 else stored.astype(np.int16)
            values *= slopes.astype(np.int64).astype(np.int16)
            values += intercepts.astype(np.int64).astype(np.int16)
            return values
    real = stored.astype(np.float32, copy=False)
    real *= slopes.astype(np.float32)
    real += intercepts.astype(np.float32)
    return real
