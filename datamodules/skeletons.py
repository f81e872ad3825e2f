"""The base class of the DataModules for skeleton videos."""

from functools import cached_property
from typing import Any, override

from datamodules.base import VideoDataModule
from motionfold.data.clips import SkeletonClipFormat
from motionfold.datasets.base import JointPairs
from motionfold.datasets.reader import ReaderConfig


class SkeletonDataModule(VideoDataModule):
    """Load one clip from each skeleton video, in meters.

    A subclass that does not set `dataset` also defines `joints` and `left_right`.

    Args:
        frames: number of equal segments of a video. A clip has one frame from each segment.
        views: number of clips of each video that vote in evaluation, at evenly spaced offsets.
        mirror: swap left and right in half of the training clips, and let the mirror image of each
            view vote too. Unsuitable for classes that differ only in the side of the body.
        crop: maximum fraction that training removes from each end of a video.
    """

    empty_frame_repair = "dropped"

    def __init__(
        self,
        frames: int = 12,
        views: int = 1,
        mirror: bool = False,
        crop: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.frames = frames
        self.clip_format = SkeletonClipFormat(
            frames=frames,
            mirror_indices=self._compute_mirror_indices(),
            views=views,
            mirror=mirror,
            crop=crop,
        )

    @cached_property
    def joints(self) -> int:
        """The number of joints of one body."""
        return self.dataset.joint_count

    @cached_property
    def bodies(self) -> int:
        """The number of bodies in each frame."""
        return self.dataset.body_count

    @cached_property
    def left_right(self) -> JointPairs:
        """The zero-based indices of the joints of one body that mirroring swaps."""
        return self.dataset.left_right_pairs

    @property
    @override
    def reader_config(self) -> ReaderConfig:
        return ReaderConfig(self.name, joint_count=self.joints * self.bodies)

    def _compute_mirror_indices(self) -> tuple[int, ...]:
        opposite_joints = dict(self.left_right) | {right: left for left, right in self.left_right}
        return tuple(
            body_index * self.joints + opposite_joints.get(joint_index, joint_index)
            for body_index in range(self.bodies)
            for joint_index in range(self.joints)
        )
