"""Sample batches of clips from a store, and preprocess them on any device."""

from motionfold.data.clips.batch import Batch, MixedBatch, preprocess_batch, truncate_batch
from motionfold.data.clips.clip_format import ClipFormat
from motionfold.data.clips.dataset import ClipDataset, ConcatClipDataset, sample_evenly
from motionfold.data.clips.loader import create_clip_loader
from motionfold.data.clips.point_format import Normalization, PointClipFormat
from motionfold.data.clips.preprocessor import ClipPreprocessor
from motionfold.data.clips.samplers import DistributedBatchSampler, ResumableSampler
from motionfold.data.clips.skeleton_format import SkeletonClipFormat

__all__ = [
    "Batch",
    "ClipDataset",
    "ClipFormat",
    "ClipPreprocessor",
    "ConcatClipDataset",
    "DistributedBatchSampler",
    "MixedBatch",
    "Normalization",
    "PointClipFormat",
    "ResumableSampler",
    "SkeletonClipFormat",
    "create_clip_loader",
    "preprocess_batch",
    "sample_evenly",
    "truncate_batch",
]
