"""Normalize and augment raw clips on the device that holds them."""

import torch
from torch import Tensor

from motionfold.data.camera import Camera
from motionfold.data.clips.clip_format import ClipFormat

_CPU_CHUNK_ELEMENTS = 2**20  # Small enough that the temporary tensors stay in the CPU cache.


class ClipPreprocessor:
    """Converts raw clips to network inputs. It refers to no store, so it is cheap to pickle.

    It is not a dataclass because Lightning's device transfer rejects frozen dataclasses in a
    batch, and would recurse from a mutable one into `clip_format`.

    Args:
        clip_format: format with which the clips were read.
        camera: intrinsics, if the raw clips are pixels.
    """

    def __init__(self, clip_format: ClipFormat, camera: Camera | None) -> None:
        self.clip_format = clip_format
        self.camera = camera

    def __call__(self, raw_clips: Tensor, transforms: Tensor | None) -> Tensor:
        """Return float32 coordinates (B, T, N, 3).

        Args:
            raw_clips: stored points (B, 3, T, sampled point count). They are not modified.
            transforms: affine transforms (B, 3, 4) to apply after normalization, or None.
        """
        # Imported here, so that commands that read no clip do not load Numba.
        from motionfold.data.clips.kernels import interleave_coordinates

        batch_size = len(raw_clips)
        clips = raw_clips.new_empty(batch_size, *self.clip_format.shape, 3, dtype=torch.float32)
        chunk_size = batch_size
        if raw_clips.is_cpu:
            chunk_size = max(1, _CPU_CHUNK_ELEMENTS // raw_clips[0].numel())
        for start in range(0, batch_size, chunk_size):
            chunk = slice(start, start + chunk_size)
            coordinates = raw_clips[chunk].to(torch.float32, copy=True)
            axes = self.clip_format.normalize_clips(coordinates, self.camera).unbind(dim=1)
            if transforms is not None:
                axes = _apply_affine_transforms(axes, transforms[chunk])
            if raw_clips.is_cpu:
                x, y, z = axes
                interleave_coordinates(x.numpy(), y.numpy(), z.numpy(), clips[chunk].numpy())
            else:
                torch.stack(axes, dim=3, out=clips)
        return clips


def _apply_affine_transforms(axes: tuple[Tensor, ...], transforms: Tensor) -> tuple[Tensor, ...]:
    """Apply `transforms` (B, 3, 4) to `axes`, the x, y and z coordinates, each (B, T, N)."""
    x, y, z = axes
    # Not a matrix product, because TF32 or autocast would round it.
    return tuple(
        (x_weight * x).addcmul_(y_weight, y).addcmul_(z_weight, z).add_(shift)
        for x_weight, y_weight, z_weight, shift in transforms[..., None, None].movedim(0, 2)
    )
