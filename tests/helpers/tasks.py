"""Tiny tasks, datasets and batches for the tests of the Lightning modules."""

from functools import partial

import torch
from torch.utils.data import TensorDataset

from lightning_modules import Classification, Pretraining, Reconstruction, Segmentation
from motionfold import MotionPDE
from motionfold.backbones import PSTTransformer
from motionfold.data.clips import Batch

TASK_NAMES = ["classification", "segmentation", "pretraining", "reconstruction"]
CLASS_NAMES = ["clap", "wave", "jump"]
CLIP_COUNT = 12
FRAME_COUNT = 4
POINT_COUNT = 32
TRAINER_KWARGS = {
    "accelerator": "cpu",
    "max_epochs": 1,
    "logger": False,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "enable_progress_bar": False,
}
create_regularizer = partial(MotionPDE, hidden_channels=8, heads=2, operators=2)


def create_backbone():
    return PSTTransformer(
        neighbours=4,
        spatial_stride=8,
        channels=8,
        depth=1,
        heads=2,
        head_channels=4,
        mlp_channels=8,
    )


def create_task(task_name, class_names=CLASS_NAMES, **kwargs):
    """Return a tiny task, whose constructor arguments `kwargs` extends or replaces."""
    kwargs = {"backbone": create_backbone(), **kwargs}
    if task_name == "reconstruction":
        return Reconstruction(example=torch.rand(1, FRAME_COUNT, POINT_COUNT, 3), **kwargs)
    task_classes = {
        "classification": Classification,
        "segmentation": Segmentation,
        "pretraining": Pretraining,
    }
    kwargs = {"regularizer": create_regularizer, **kwargs}
    return task_classes[task_name](class_names=class_names, **kwargs)


def create_dataset(task_name):
    """Return random clips, with a label per frame for segmentation and else a label per clip."""
    generator = torch.Generator().manual_seed(0)
    clips = torch.rand(CLIP_COUNT, FRAME_COUNT, POINT_COUNT, 3, generator=generator) - 0.5
    if task_name == "segmentation":
        labels = torch.randint(len(CLASS_NAMES), (CLIP_COUNT, FRAME_COUNT), generator=generator)
    else:
        labels = torch.arange(CLIP_COUNT) % len(CLASS_NAMES)
    return TensorDataset(clips, labels)


def create_batch(labels, video_indices, **fields):
    """Return a preprocessed `Batch`, in which `fields` replaces the default values."""
    zeros = torch.zeros_like(video_indices)
    defaults = {
        "clips": torch.zeros(len(labels), FRAME_COUNT, POINT_COUNT, 3),
        "start_indices": zeros,
        "is_full_length": zeros == 0,
        "subject_indices": zeros,
        "video_lengths": zeros + FRAME_COUNT,
        "per_rank_batch_sizes": (len(labels),),
    }
    return Batch(labels=labels, video_indices=video_indices, **defaults | fields)
