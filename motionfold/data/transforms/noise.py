"""The noise corruption of the MotionPDE paper's robustness study."""

import torch
from torch import Tensor


def replace_with_noise(
    clips: Tensor, fraction: float, std: float, generator: torch.Generator
) -> Tensor:
    """Replace ⌊pN⌋ random points of each frame with samples of N(0, λ²I) (Eq. 20).

    Args:
        clips: (B, T, N, 3); not modified.
        fraction: p, the fraction of points to replace.
        std: λ, the standard deviation of the noise.
        generator: CPU generator for the point selection and the noise.
    """
    point_count = int(fraction * clips.shape[2] + 1e-9)
    random_keys = torch.rand(clips.shape[:3], generator=generator)
    selected_indices = random_keys.topk(point_count, sorted=False).indices
    noise = std * torch.randn(*selected_indices.shape, 3, generator=generator)
    index = selected_indices[..., None].expand_as(noise).to(clips.device)
    return clips.scatter(2, index, noise.to(clips))
