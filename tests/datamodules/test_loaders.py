"""The splits that the data loaders serve, with and without a trainer."""

import pytest
import torch
from lightning import LightningModule, Trainer

from datamodules import Mixture, MSRAction3D


class ValidationRecorder(LightningModule):
    def __init__(self, needs_labels):
        super().__init__()
        self.needs_labels = needs_labels
        self.batches = []

    def validation_step(self, batch):
        self.batches.append(batch)


def create_datamodule(root, **kwargs):
    return MSRAction3D(root=str(root), frames=4, points=16, **kwargs)


def record_validation_batches(datamodule, needs_labels):
    module = ValidationRecorder(needs_labels)
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.validate(module, datamodule, verbose=False)
    return module.batches


@pytest.mark.parametrize(
    ("needs_labels", "validation_subjects", "expected_split"),
    [(True, [], "test"), (True, [2], "val"), (False, [], "train"), (False, [2], "train")],
)
def test_val_dataloader_selects_split_from_attached_module(
    tiny_msr, needs_labels, validation_subjects, expected_split
):
    datamodule = create_datamodule(tiny_msr, validation_subjects=validation_subjects)
    batches = record_validation_batches(datamodule, needs_labels)
    assert {batch.split for batch in batches} == {expected_split}
    video_indices = torch.cat([batch.video_indices for batch in batches])
    assert set(video_indices.tolist()) == set(datamodule.splits[expected_split])
    assert all(batch.transforms is None for batch in batches)


def test_mixture_probes_training_videos_of_first_dataset(tiny_msr):
    first = create_datamodule(tiny_msr)
    mixture = Mixture([first, create_datamodule(tiny_msr, frame_stride=2)])
    (batch,) = record_validation_batches(mixture, needs_labels=False)
    assert batch.split == "train"
    assert set(batch.video_indices.tolist()) == set(first.splits["train"])


def test_batches_record_split_and_seed_without_trainer(tiny_msr):
    datamodule = create_datamodule(tiny_msr, validation_subjects=[2], seed=7)
    loaders = {
        "train": datamodule.train_dataloader(),
        "val": datamodule.val_dataloader(),
        "test": datamodule.test_dataloader(),
    }
    for split, loader in loaders.items():
        assert {(batch.split, batch.seed) for batch in loader} == {(split, 7)}
