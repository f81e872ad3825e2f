"""Select the points of a clip that move the most."""

import torch
from torch import Tensor

_GRID_SIZE = 24  # Voxels along the longest side of the clip's bounding box.


def select_dynamic_points(coordinates: Tensor, count: int) -> Tensor:
    """Return the `count` points of each frame whose voxels are occupied in the fewest frames.

    Args:
        coordinates: (B, 3, T, N).
        count: number of points to select. Ties are resolved in favor of the lower index.

    Returns:
        Coordinates (B, 3, T, count), in their original order.
    """
    batch_size, _, frame_count, point_count = coordinates.shape
    device = coordinates.device
    minima = coordinates.amin(dim=(2, 3), keepdim=True)
    extent = (coordinates.amax(dim=(2, 3), keepdim=True) - minima).amax(dim=1, keepdim=True)
    grid_coordinates = (coordinates - minima) * (_GRID_SIZE / extent.clamp(min=1e-12))
    x, y, z = grid_coordinates.int().clamp_(max=_GRID_SIZE - 1).unbind(1)
    voxel_indices = ((x * _GRID_SIZE + y) * _GRID_SIZE + z).long()
    occupancy = torch.zeros(
        batch_size, frame_count, _GRID_SIZE**3, dtype=torch.uint8, device=device
    )
    voxel_counts = occupancy.scatter_(2, voxel_indices, 1).sum(dim=1, dtype=torch.int32)
    occupancy_counts = voxel_counts.gather(1, voxel_indices.flatten(1)).view(voxel_indices.shape)
    point_indices = torch.arange(point_count, dtype=torch.int32, device=device)
    sort_keys = occupancy_counts * point_count + point_indices
    selected_indices = sort_keys.topk(count, largest=False, sorted=False).indices.sort().values
    return coordinates.gather(3, selected_indices[:, None].expand(-1, 3, -1, -1))
