"""The stored spelling of the typed records."""

import json
from pathlib import Path

import pytest

from motionfold.data.camera import Camera
from motionfold.data.clips import PointClipFormat, SkeletonClipFormat
from motionfold.data.sources import Contents, Source, Video
from motionfold.data.store import read_manifest
from motionfold.data.transforms.preprocessing import PreprocessingConfig
from motionfold.errors import InputError

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(
    ("record", "expected_json"),
    [
        (Camera(280, 281, 160, 120), '{"fx": 280, "fy": 281, "cx": 160, "cy": 120}'),
        (
            PreprocessingConfig(unit=0.001, depth_range=(1, 2), crop_box=(0, 0, 0, 1, 1, 1)),
            '{"unit": 0.001, "depth_range": [1, 2], "crop_box": [0, 0, 0, 1, 1, 1], '
            '"background": null, "fps": null, "resample_fps": null}',
        ),
        (
            PointClipFormat(4, 2, 16, 3, include_final_clip=True),
            '{"frames": 4, "frame_stride": 2, "points": 16, "clip_step": 3, "whole_video": false, '
            '"normalization": "unit_ball", "unit": 1.0, "point_dropout": 0.0, "crop": 0.0, '
            '"time_warp": 0.0, "views": null, "motion_focus": 0.0, "reaches_the_end": true}',
        ),
        (
            SkeletonClipFormat(4, (1, 0), mirror=True),
            '{"frames": 4, "partners": [1, 0], "views": 1, "mirror": true, "crop": 0.0}',
        ),
        (
            Video("a", "wave", 1, view=2),
            '{"name": "a", "label": "wave", "subject": 1, "view": 2}',
        ),
    ],
)
def test_record_round_trips_with_stored_keys(record, expected_json):
    assert json.dumps(record.to_dict()) == expected_json
    assert type(record).from_dict(json.loads(expected_json)) == record


@pytest.mark.parametrize(
    ("video", "expected_label", "expected_view"),
    [
        (Video("a", "wave", "ann"), "wave", 0),
        (Video("a", "wave", "ann", split="train"), "wave", 1),
        (Video("a", '[["wave', "ann", split="val"), '[["wave', 2),
        (
            Video("a", "", "ann", split="test", frame_labels=(("rest", 2), ("wave", 1))),
            '[["rest", 2], ["wave", 1]]',
            3,
        ),
    ],
)
def test_custom_video_stores_split_as_view_and_frame_labels_as_label(
    video, expected_label, expected_view
):
    record = video.to_dict()
    assert record == {"name": "a", "label": expected_label, "subject": "ann", "view": expected_view}
    assert Video.from_dict(record, has_custom_names=True) == video


def test_contents_rejects_split_without_custom_names():
    source = Source(Video("a", "wave", "ann", split="test"), files=(), read=list)
    with pytest.raises(InputError, match="has_custom_names"):
        Contents([source])


def test_manifest_serializes_to_stored_text():
    directory = STORED_DIRECTORY / "own_data1" / "store"
    expected = (directory / "manifest.json").read_text()
    assert json.dumps(read_manifest(directory).to_dict()) == expected
