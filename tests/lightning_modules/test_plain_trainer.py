"""The Lightning modules work with a plain Trainer and with bare DataLoaders."""

import pytest
import torch
from lightning import Callback, Trainer
from torch.utils.data import DataLoader, TensorDataset

from datamodules import HOI4D, MSRAction3D
from lightning_modules.metrics import representation
from lightning_modules.schedule import Schedule, Stage
from motionfold.datasets.synthetic.depth import write_hoi4d
from motionfold.errors import InputError
from tests.helpers.tasks import (
    CLIP_COUNT,
    FRAME_COUNT,
    POINT_COUNT,
    TASK_NAMES,
    TRAINER_KWARGS,
    create_batch,
    create_dataset,
    create_task,
)

pytestmark = pytest.mark.usefixtures("empty_working_directory")

# For each task, a metric that counts samples, and its value for `create_dataset`.
SAMPLE_COUNTS = {
    "classification": ("videos", CLIP_COUNT),
    "segmentation": ("frames", CLIP_COUNT * FRAME_COUNT),
    "pretraining": ("videos", CLIP_COUNT),
    "reconstruction": ("clips", CLIP_COUNT),
}


class ValidationVideoRecorder(Callback):
    def __init__(self):
        self.video_indices = set()

    def on_validation_batch_start(self, trainer, task, batch, batch_idx):
        self.video_indices.update(batch.video_indices.tolist())


@pytest.fixture
def msr_datamodule(tiny_msr):
    return MSRAction3D(
        root=str(tiny_msr), frames=FRAME_COUNT, frame_stride=1, points=POINT_COUNT, batch_size=8
    )


@pytest.fixture
def probe_calls(monkeypatch):
    """The arguments of each call that fits the probes."""
    calls = []
    compute_accuracies = representation.compute_probe_accuracies

    def record_call(*args):
        calls.append(args)
        return compute_accuracies(*args)

    monkeypatch.setattr(representation, "compute_probe_accuracies", record_call)
    return calls


def copy_parameters(task):
    return torch.nn.utils.parameters_to_vector(task.parameters()).detach().clone()


@pytest.mark.parametrize("task_name", TASK_NAMES)
def test_task_fits_on_datamodule_and_evaluates_on_its_bare_loader(
    task_name, msr_datamodule, tmp_path
):
    datamodule = msr_datamodule
    if task_name == "segmentation":
        write_hoi4d(tmp_path, num_subjects=2, num_repetitions=1, num_frames=6, num_points=32)
        datamodule = HOI4D(root=str(tmp_path), points=POINT_COUNT, held_out=2, batch_size=2)
    task = create_task(task_name, datamodule.class_names)
    initial_parameters = copy_parameters(task)
    Trainer(**TRAINER_KWARGS).fit(task, datamodule)
    assert not torch.equal(copy_parameters(task), initial_parameters)

    split = "val" if task_name == "segmentation" else "test"  # HOI4D's test split has no labels.
    loader = datamodule.val_dataloader() if split == "val" else datamodule.test_dataloader()
    (loader_metrics,) = Trainer(**TRAINER_KWARGS).test(task, loader, verbose=False)
    assert loader_metrics[f"{split}/{SAMPLE_COUNTS[task_name][0]}"] > 0
    trainer = Trainer(**TRAINER_KWARGS)
    evaluate = trainer.validate if split == "val" else trainer.test
    assert evaluate(task, datamodule=datamodule, verbose=False) == [loader_metrics]
    outputs = Trainer(**TRAINER_KWARGS).predict(task, loader)
    assert len(torch.cat(outputs)) == len(loader.dataset)


@pytest.mark.parametrize("task_name", TASK_NAMES)
def test_task_fits_tests_and_predicts_on_tensor_dataset(task_name):
    task = create_task(task_name)
    dataset = create_dataset(task_name)
    loader = DataLoader(dataset, batch_size=5)
    count_name, expected_count = SAMPLE_COUNTS[task_name]
    initial_parameters = copy_parameters(task)
    trainer = Trainer(**TRAINER_KWARGS)
    trainer.fit(task, loader, loader)
    assert not torch.equal(copy_parameters(task), initial_parameters)
    assert trainer.callback_metrics[f"val/{count_name}"] == expected_count

    (metrics,) = Trainer(**TRAINER_KWARGS).test(task, loader, verbose=False)
    assert metrics[f"test/{count_name}"] == expected_count
    clips = dataset.tensors[0]
    outputs = Trainer(**TRAINER_KWARGS).predict(task, DataLoader(TensorDataset(clips), 5))
    torch.testing.assert_close(torch.cat(outputs), task.eval()(clips))


def test_task_preprocesses_batch_if_datamodule_overrides_transfer_hook(msr_datamodule, tiny_msr):
    class HookedMSRAction3D(MSRAction3D):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            return batch

    task = create_task("classification", msr_datamodule.class_names)
    hooked_datamodule = HookedMSRAction3D(
        root=str(tiny_msr), frames=FRAME_COUNT, frame_stride=1, points=POINT_COUNT
    )
    Trainer(**TRAINER_KWARGS).test(task, msr_datamodule, verbose=False)
    expected = task.results["test"].probabilities
    Trainer(**TRAINER_KWARGS).test(task, hooked_datamodule, verbose=False)
    torch.testing.assert_close(task.results["test"].probabilities, expected)


def test_classification_counts_each_plain_clip_as_one_video():
    task = create_task("classification").eval()
    dataset = create_dataset("classification")
    clips, labels = dataset.tensors
    Trainer(**TRAINER_KWARGS).test(task, DataLoader(dataset, batch_size=5), verbose=False)
    torch.testing.assert_close(task.results["test"].probabilities, task(clips).softmax(dim=1))
    assert torch.equal(task.results["test"].labels, labels)


@pytest.mark.parametrize(
    ("split", "validation_prefix", "test_prefix"),
    [
        ("train", "probe", "probe"),
        ("val", "val", "val"),
        ("test", "monitor", "test"),
        (None, "val", "test"),
    ],
)
def test_metric_prefix_follows_batch_split(split, validation_prefix, test_prefix):
    task = create_task("classification")
    batch = create_batch(torch.arange(3), torch.arange(3), split=split)
    loader = DataLoader([batch], batch_size=None)
    trainer = Trainer(**TRAINER_KWARGS)
    assert f"{validation_prefix}/videos" in trainer.validate(task, loader, verbose=False)[0]
    assert f"{test_prefix}/videos" in trainer.test(task, loader, verbose=False)[0]


def test_pretraining_probes_only_training_videos_of_datamodule(msr_datamodule, probe_calls):
    recorder = ValidationVideoRecorder()
    trainer = Trainer(**TRAINER_KWARGS, callbacks=[recorder])
    trainer.fit(create_task("pretraining", msr_datamodule.class_names), msr_datamodule)
    assert recorder.video_indices == set(msr_datamodule.splits["train"])
    assert "probe/linear_accuracy" in trainer.callback_metrics
    assert probe_calls


def test_pretraining_never_fits_probes_on_test_videos(msr_datamodule, probe_calls):
    task = create_task("pretraining", msr_datamodule.class_names)
    test_loader = msr_datamodule.test_dataloader()
    trainer = Trainer(**TRAINER_KWARGS)
    trainer.fit(task, msr_datamodule.train_dataloader(), test_loader)
    assert "monitor/spread" in trainer.callback_metrics
    for loader in (test_loader, DataLoader(create_dataset("pretraining"), batch_size=5)):
        assert "test/spread" in trainer.test(task, loader, verbose=False)[0]
    assert "test/spread" in trainer.test(task, datamodule=msr_datamodule, verbose=False)[0]
    trainer.predict(task, test_loader)
    assert probe_calls == []


def test_pretraining_fits_on_clips_without_labels():
    clips, _ = create_dataset("pretraining").tensors
    loader = DataLoader(clips, batch_size=6)
    trainer = Trainer(**TRAINER_KWARGS)
    trainer.fit(create_task("pretraining", class_names=[]), loader, loader)
    assert "val/spread" in trainer.callback_metrics
    assert "val/linear_accuracy" not in trainer.callback_metrics


@pytest.mark.parametrize(
    ("batch", "expected_message"),
    [
        (torch.zeros(2, 4, 32, 3), "needs labels"),
        ((torch.zeros(2, 3, 4, 32), torch.zeros(2)), r"got \(2, 3, 4, 32\)"),
        ({"clips": torch.zeros(2, 4, 32, 3)}, r"got \(dict\)"),
    ],
)
def test_task_rejects_malformed_batch(batch, expected_message):
    loader = DataLoader([batch], batch_size=None)
    with pytest.raises(InputError, match=expected_message):
        Trainer(**TRAINER_KWARGS).fit(create_task("classification"), loader)


def test_fit_rejects_unbounded_step_count():
    loader = DataLoader(create_dataset("classification"), batch_size=6)
    with pytest.raises(InputError, match=r"`trainer\.max_steps`"):
        Trainer(**TRAINER_KWARGS | {"max_epochs": -1}).fit(create_task("classification"), loader)


def test_fit_rejects_stage_that_freezes_unknown_submodule():
    task = create_task("classification", schedule=Schedule(stages=[Stage(frozen=("neck",))]))
    with pytest.raises(InputError, match="freezes neck"):
        Trainer(**TRAINER_KWARGS).fit(task, DataLoader(create_dataset("classification"), 6))
