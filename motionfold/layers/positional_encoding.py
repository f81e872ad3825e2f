"""Encodings of a token's spatial coordinates and time."""

import math
from typing import override

import torch
from torch import Tensor, nn

_FREQUENCY_COUNT = 4


def append_times(points: Tensor, times: Tensor) -> Tensor:
    """Append the frame `times` (T,) to `points` (B, T, N, 3) as a fourth coordinate."""
    return torch.cat([points, times[:, None, None].expand_as(points[..., :1])], dim=-1)


class FourierPositionalEncoding(nn.Linear):
    """E = W [sin ωp; cos ωp] + b, for p = (x, y, z, τ) and ω = π/2, π, 2π, 4π.

    The time τ increases from −1 to 1 over the clip.

    Args:
        channels: output width C.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(4 * 2 * _FREQUENCY_COUNT, channels)

    @override
    def forward(self, input: Tensor) -> Tensor:
        """Encode the anchors `input` (B, T′, M, 3) as (B, T′, M, C)."""
        times = torch.linspace(-1, 1, input.shape[1], device=input.device, dtype=input.dtype)
        positions = append_times(input, times)
        frequencies = 2 ** torch.arange(_FREQUENCY_COUNT, device=input.device, dtype=input.dtype)
        angles = (positions[..., None] * frequencies * (math.pi / 2)).flatten(-2)
        return super().forward(torch.cat([angles.sin(), angles.cos()], dim=-1))


class LinearPositionalEmbedding(nn.Linear):
    """E = W [x, y, z, j + 1] + b, for an anchor in output frame j.

    Args:
        channels: output width C.
    """

    def __init__(self, channels: int) -> None:
        super().__init__(4, channels)

    @override
    def forward(self, input: Tensor) -> Tensor:
        """Embed the anchors `input` (B, T′, M, 3) as (B, T′, M, C)."""
        times = torch.arange(1, input.shape[1] + 1, device=input.device, dtype=input.dtype)
        positions = append_times(input, times)
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(positions)


def compute_sinusoidal_encoding(frame_features: Tensor) -> Tensor:
    """Return the temporal encoding (T, C) for `frame_features` (B, T, C).

    Channel i of frame t is the sine (even i) or the cosine (odd i) of t / 10000^(2i / C).
    """
    _, frame_count, channels = frame_features.shape
    dtype = torch.promote_types(frame_features.dtype, torch.float32)
    times = torch.arange(frame_count, device=frame_features.device, dtype=dtype)
    channel_indices = torch.arange(channels, device=frame_features.device, dtype=dtype)
    angles = times[:, None] / 10_000 ** (2 * channel_indices / channels)
    return torch.where(channel_indices % 2 == 0, angles.sin(), angles.cos())
