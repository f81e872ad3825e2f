"""Segmentation of long videos with a sliding window."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

import motionfold
from motionfold.errors import InputError

pytestmark = pytest.mark.usefixtures("empty_working_directory")


class AspectRatioBackbone(nn.Module):
    """Output logits for class 0 if a clip is tall, class 1 if it is wide, and else near zero."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(30.0))

    def forward(self, clips):
        width, height, _ = clips.std(dim=(1, 2)).unbind(dim=1)
        logits = nn.functional.pad(torch.stack([height - width, width - height], dim=1), (0, 18))
        return self.gain * logits[:, None, None], None


@pytest.fixture
def aspect_ratio_model(msr_export):
    model = motionfold.load(msr_export)
    model.backbone = AspectRatioBackbone()
    model.head = nn.Flatten()
    return model


def test_timeline_finds_two_actions_and_pause_between(aspect_ratio_model):
    scales = np.repeat([[0.1, 1, 1], [1, 1, 1], [1, 0.1, 1]], [30, 30, 31], axis=0)
    np.save("long.npy", np.random.default_rng(0).normal(size=(91, 500, 3)) * scales[:, None])
    first, pause, last = motionfold.timeline(aspect_ratio_model, "long.npy", threshold=0.8)
    assert (first.label, pause.label, last.label) == ("high arm wave", None, "horizontal arm wave")
    assert (first.start, first.stop, pause.stop, last.stop) == (0, pause.start, last.start, 91)
    assert (first.stop, last.start) == (pytest.approx(30, abs=3), pytest.approx(60, abs=3))
    assert list(first.to_dict()) == ["recording", "start", "stop", "label", "probability"]


def test_timeline_memory_is_independent_of_video_length(aspect_ratio_model):
    peak_sizes = []
    for frame_count in (100, 1000):
        np.save("long.npy", np.random.default_rng(0).random((frame_count, 2000, 3), np.float32))
        tracemalloc.start()
        segments = list(motionfold.timeline(aspect_ratio_model, "long.npy", step=4))
        peak_sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert segments[-1].stop == frame_count
    assert peak_sizes[1] < 1.5 * peak_sizes[0]


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"window": 0}, "`window` must be at least 1, got 0."),
        ({"window": 24, "step": 30}, "`step` must be between 1 and `window` (24), got 30."),
        ({"threshold": 1.5}, "`threshold` must be between 0 and 1, got 1.5."),
    ],
)
def test_timeline_rejects_out_of_range_argument(aspect_ratio_model, kwargs, message):
    with pytest.raises(InputError) as error_info:
        next(motionfold.timeline(aspect_ratio_model, "long.npy", **kwargs))
    assert str(error_info.value) == message
