"""Inspect the splits and batches of a DataModule."""

import torch

from motionfold.data.clips import preprocess_batch


def load_test_batches(datamodule):
    """Return the preprocessed batches of the test split of `datamodule`."""
    return [preprocess_batch(batch) for batch in datamodule.test_dataloader()]


def load_test_clips(datamodule):
    """Return all preprocessed test clips (B, T, N, 3) of `datamodule`."""
    return torch.cat([batch.clips for batch in load_test_batches(datamodule)])


def get_subjects(datamodule, split):
    """Return the set of subjects in `split` of `datamodule`."""
    videos = datamodule.store.videos
    return {videos[video_index].subject for video_index in datamodule.splits[split]}
