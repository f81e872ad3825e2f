"""Numba copies between channels-last points (n, 3) and channels-first coordinates (3, n).

The equivalent NumPy and torch copies take four times as long. Unsigned indices avoid Numba's check
for negative indices, so that the loops are vectorized.
"""

from numpy import ndarray, uint64

from motionfold.utils.jit import jit_compile


@jit_compile(nogil=True)
def fill_frame(out: ndarray, frame_index: int, points: ndarray, offset: int) -> None:
    """Copy N consecutive `points` (n, 3) into `out[:, frame_index]`, where `out` is (3, T, N).

    The copy starts at index `offset` and wraps around at the end of `points`.
    """
    filled_count = 0
    while filled_count < out.shape[2]:
        values = points[offset : offset + out.shape[2] - filled_count].ravel()
        x = out[0, frame_index, filled_count:]
        y = out[1, frame_index, filled_count:]
        z = out[2, frame_index, filled_count:]
        for point_index in range(len(values) // 3):
            value_index = uint64(3 * point_index)
            # All loads precede the stores, which the compiler must assume to alias them.
            x_value = values[value_index]
            y_value = values[value_index + uint64(1)]
            z_value = values[value_index + uint64(2)]
            x[point_index] = x_value
            y[point_index] = y_value
            z[point_index] = z_value
        offset = 0
        filled_count += len(values) // 3


@jit_compile(nogil=True)
def interleave_coordinates(x: ndarray, y: ndarray, z: ndarray, out: ndarray) -> None:
    """Copy `x`, `y` and `z`, each (B, T, N), into the contiguous array `out` (B, T, N, 3)."""
    for clip_index in range(len(out)):
        clip_x = x[clip_index].ravel()
        clip_y = y[clip_index].ravel()
        clip_z = z[clip_index].ravel()
        values = out[clip_index].ravel()
        for point_index in range(len(clip_x)):
            value_index = uint64(3 * point_index)
            x_value = clip_x[point_index]
            y_value = clip_y[point_index]
            z_value = clip_z[point_index]
            values[value_index] = x_value
            values[value_index + uint64(1)] = y_value
            values[value_index + uint64(2)] = z_value
