"""SPDNet (Huang and Van Gool, 2017), a baseline of the DMT-Net paper."""

from itertools import pairwise
from typing import override

from torch import Tensor, nn

from motionfold.backbones.skeleton import SkeletonBackbone
from motionfold.errors import InputError
from motionfold.layers.spd_conv import create_identity_like


class SPDNet(SkeletonBackbone):
    """BiMap and ReEig layers and a matrix logarithm, applied to the clip's mean of x xᵀ + εI.

    The layers come from the package `spd-learn`. The output is invariant to the frame order.

    Args:
        joints: number of joints per body.
        frames: number of frames per clip.
        bodies: number of bodies per clip.
        sizes: size of the matrix after each BiMap layer.
        eps: ε, which is also ReEig's lower bound on the eigenvalues.
    """

    def __init__(
        self,
        joints: int = 15,
        frames: int = 12,
        bodies: int = 1,
        sizes: tuple[int, ...] = (40, 30),
        eps: float = 1e-4,
    ) -> None:
        super().__init__(joints, frames, bodies)
        try:
            from spd_learn import BiMap, LogEig, ReEig
        except ImportError as error:
            raise InputError(
                "SPDNet requires the optional package spd-learn. Run `pip install spd-learn`."
            ) from error
        size_pairs = list(pairwise((3 * joints, *sizes)))
        if not size_pairs or not all(in_size >= out_size > 0 for in_size, out_size in size_pairs):
            raise InputError(
                "`model.backbone.sizes` must be a non-empty, non-increasing list of sizes between "
                f"1 and {3 * joints}, got {list(sizes)}."
            )
        self.eps = eps
        self.layers = nn.Sequential(BiMap(*size_pairs[0]))
        for in_size, out_size in size_pairs[1:]:
            self.layers.extend([ReEig(eps), BiMap(in_size, out_size)])
        self.layers.append(LogEig(upper=True))
        self.channels = sizes[-1] * (sizes[-1] + 1) // 2

    @override
    def encode_poses(self, poses: Tensor) -> Tensor:
        return self.layers(poses.mT @ poses / self.frames + self.eps * create_identity_like(poses))
