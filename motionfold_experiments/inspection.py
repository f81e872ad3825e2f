"""Measure a dataset, and check that it matches a recipe, before training."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from datamodules.base import VideoDataModule
from motionfold.data.clips import sample_evenly
from motionfold.data.frames import LazyFrames
from motionfold.data.sources import Split
from motionfold.data.store import MemmapVideoStore
from motionfold.datasets.formats import MAX_BODY_SIZE_METERS
from motionfold.diagnostics import BallQueryStatistics, measure_background, measure_ball_queries
from motionfold.layers.tubes import find_tube_configs
from motionfold.utils.os_errors import convert_os_errors
from motionfold.utils.outputs import replace_output_files
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.experiment import build_experiment
from motionfold_experiments.run_directory import make_unique_name

_MEASURED_VIDEO_COUNT = 8
_ANIMATED_VIDEO_COUNT = 4
# Limits on the fraction of a frame's points that are within the radius of the first layer.
_MIN_NEIGHBOR_FRACTION = 0.015
_MAX_NEIGHBOR_FRACTION = 0.7
_MIN_FILL_FRACTION = 0.5
_MIN_FRAME_SIZE_METERS = 0.1
# A frame that exceeds both limits probably includes its background.
_MAX_STATIC_FRACTION = 0.6
_MAX_COVERAGE_FRACTION = 0.85

type CountsBySplit = dict[Split, Counter[str]]


@dataclass(frozen=True)
class LengthStatistics:
    """The video lengths in frames, compared with the number of frames that a clip spans."""

    minimum: int
    median: int
    maximum: int
    clip_span: int
    short_video_count: int


@dataclass(frozen=True)
class FrameSize:
    """The median longest side of a frame's bounding box, in meters or else in depth units."""

    size: float
    is_in_meters: bool


@dataclass(frozen=True)
class BackgroundStatistics:
    """Medians over the sampled videos.

    Attributes:
        point_count: number of points in a frame.
        coverage_fraction: fraction of their bounding rectangle that the points cover.
        static_fraction: fraction of the points that do not move.
    """

    point_count: int
    coverage_fraction: float
    static_fraction: float


@dataclass(frozen=True)
class InspectionResult:
    """The outcome of `inspect_dataset`.

    Attributes:
        split_description: the size of each split, as text.
        class_counts: number of labels of each class, for each non-empty split.
        subject_counts: number of videos of each subject, for each non-empty split.
        lengths: statistics of the video lengths.
        frame_size: None for a dataset that is read without a prepared store.
        background: None for such a dataset, and for skeletons.
        ball_queries: statistics of each layer of the backbone that groups point tubes.
        animation_path: GIF of some preprocessed clips.
        warnings: one message for each probable misconfiguration.
    """

    split_description: str
    class_counts: CountsBySplit
    subject_counts: CountsBySplit
    lengths: LengthStatistics
    frame_size: FrameSize | None
    background: BackgroundStatistics | None
    ball_queries: list[BallQueryStatistics]
    animation_path: Path
    warnings: list[str]


@convert_os_errors()
def inspect_dataset(
    config: ExperimentConfig, output_directory: str | Path | None = None
) -> InspectionResult:
    """Check a dataset against a recipe before training: counts, scale, background and radius.

    Args:
        config: the experiment, as for training.
        output_directory: directory for clips.gif. By default a new directory under runs/.
    """
    experiment = build_experiment(config)
    datamodule = experiment.datamodule
    split: Split = "train" if datamodule.splits["train"] else "test"

    class_counts, subject_counts = _count_classes_and_subjects(datamodule)
    lengths = _measure_lengths(datamodule)
    warnings = [*_check_classes(datamodule, class_counts), *_check_lengths(datamodule, lengths)]
    frame_size = None
    background = None
    if isinstance(datamodule.store, MemmapVideoStore):
        frame_size = _measure_frame_size(datamodule)
        warnings += _check_frame_size(frame_size)
        if not datamodule.reader_config.joint_count:
            background = _measure_sampled_backgrounds(datamodule)
            warnings += _check_background(datamodule, background)
    ball_queries = []
    if tube_configs := find_tube_configs(experiment.model.backbone):
        clips = datamodule.sample_batch(split, _MEASURED_VIDEO_COUNT).clips
        ball_queries = measure_ball_queries(clips, tube_configs)
        warnings += _check_radius(ball_queries[0])

    if not output_directory:
        output_directory = Path("runs") / make_unique_name(f"{config.name}-inspect")
    animation_path = Path(output_directory) / "clips.gif"
    _save_animation(datamodule, split, animation_path)
    return InspectionResult(
        split_description=datamodule.describe_splits(),
        class_counts=class_counts,
        subject_counts=subject_counts,
        lengths=lengths,
        frame_size=frame_size,
        background=background,
        ball_queries=ball_queries,
        animation_path=animation_path,
        warnings=warnings,
    )


def _count_classes_and_subjects(datamodule: VideoDataModule) -> tuple[CountsBySplit, CountsBySplit]:
    class_names = [*datamodule.class_names, "(no label)"]  # Unlabeled items have the index -1.
    class_counts: CountsBySplit = {}
    subject_counts: CountsBySplit = {}
    for split, labels in datamodule.splits.items():
        if not labels:
            continue
        index_counts = Counter(np.hstack(list(labels.values())).tolist())
        class_counts[split] = Counter(
            {class_names[index]: count for index, count in index_counts.items()}
        )
        subject_counts[split] = Counter(
            str(datamodule.store.videos[index].subject) or "(unknown)" for index in labels
        )
    return class_counts, subject_counts


def _check_classes(datamodule: VideoDataModule, class_counts: CountsBySplit) -> Iterator[str]:
    training_counts = class_counts.get("train", Counter())
    if missing_names := [name for name in datamodule.class_names if not training_counts[name]]:
        yield f"{len(missing_names)} classes have no training data, such as {missing_names[0]}."


def _measure_lengths(datamodule: VideoDataModule) -> LengthStatistics:
    lengths = datamodule.store.lengths
    clip_span = datamodule.clip_format.span
    return LengthStatistics(
        minimum=int(lengths.min()),
        median=int(np.median(lengths)),
        maximum=int(lengths.max()),
        clip_span=clip_span,
        short_video_count=int((lengths < clip_span).sum()),
    )


def _check_lengths(datamodule: VideoDataModule, lengths: LengthStatistics) -> Iterator[str]:
    video_count = len(datamodule.store.lengths)
    if lengths.short_video_count > video_count / 4:
        yield (
            f"{lengths.short_video_count} of {video_count} videos are shorter than a clip and are "
            "padded. Decrease `data.frames` or `data.frame_stride`."
        )
    spans_entire_video = getattr(datamodule.clip_format, "whole_video", True)
    if not spans_entire_video and lengths.clip_span < lengths.median / 8:
        yield (
            f"A clip spans {lengths.clip_span} frames, but the median video has {lengths.median}. "
            "If an action is longer than a clip, increase `data.frame_stride` or set "
            "`data.whole_video` to true."
        )


def _measure_frame_size(datamodule: VideoDataModule) -> FrameSize:
    reader_config = datamodule.reader_config
    return FrameSize(
        size=datamodule.compute_typical_size(),
        is_in_meters=bool(reader_config.joint_count or reader_config.cleanup),
    )


def _check_frame_size(frame_size: FrameSize) -> Iterator[str]:
    if not frame_size.is_in_meters:
        return
    size = frame_size.size
    if size > MAX_BODY_SIZE_METERS:
        unit_name = "millimeters" if size > 500 else "centimeters"
        meters_per_unit = 0.001 if size > 500 else 0.01
        yield (
            f"A frame spans {size:,.0f} m. If the files are in {unit_name}, set "
            f"`data.cleanup.unit` to {meters_per_unit}."
        )
    elif size < _MIN_FRAME_SIZE_METERS:
        yield (
            f"A frame spans {size:.3g} m, expected at least {_MIN_FRAME_SIZE_METERS} m. Check "
            "`data.cleanup.unit`."
        )


def _measure_sampled_backgrounds(datamodule: VideoDataModule) -> BackgroundStatistics:
    store = datamodule.store
    videos = [
        LazyFrames(int(store.lengths[index]), partial(datamodule.get_frame_coordinates, index))
        for index in sample_evenly(range(len(store.videos)), _MEASURED_VIDEO_COUNT).tolist()
    ]
    point_counts = [len(frames[len(frames) // 2]) for frames in videos]
    fractions = [measure_background(frames) for frames in videos]
    static_fraction, coverage_fraction = np.median(fractions, axis=0).tolist()
    return BackgroundStatistics(
        point_count=int(np.median(point_counts)),
        coverage_fraction=coverage_fraction,
        static_fraction=static_fraction,
    )


def _check_background(
    datamodule: VideoDataModule, background: BackgroundStatistics
) -> Iterator[str]:
    if (
        background.static_fraction > _MAX_STATIC_FRACTION
        and background.coverage_fraction > _MAX_COVERAGE_FRACTION
    ):
        yield (
            f"The frames probably include their background: {background.static_fraction:.0%} of "
            "the points are static. Set `data.cleanup.depth_range`, `data.cleanup.crop_box` or "
            "`data.cleanup.background`."
        )
    clip_point_count = datamodule.clip_format.shape[1]
    if background.point_count < clip_point_count / 4:
        yield (
            f"A frame has {background.point_count} points, but a clip samples {clip_point_count} "
            "per frame, so most are duplicates. Decrease `data.points`."
        )


def _check_radius(first_layer: BallQueryStatistics) -> Iterator[str]:
    neighbor_fraction = first_layer.neighbor_count / first_layer.point_count
    if neighbor_fraction > _MAX_NEIGHBOR_FRACTION:
        problem = "too large"
    elif (
        neighbor_fraction < _MIN_NEIGHBOR_FRACTION or first_layer.fill_fraction < _MIN_FILL_FRACTION
    ):
        problem = "too small"
    else:
        return
    yield (
        f"The radius {first_layer.tube_config.radius:.3g} is {problem}: a ball query finds "
        f"{first_layer.neighbor_count:.0f} of {first_layer.point_count} points. Set "
        f"`model.backbone.radius` to about {first_layer.suggested_radius:.2g}."
    )


def _save_animation(datamodule: VideoDataModule, split: Split, path: Path) -> None:
    from motionfold.plotting.clouds import ClipPanel, save_clip_animation

    batch = datamodule.sample_batch(split, _ANIMATED_VIDEO_COUNT)
    clips = datamodule.to_display_coordinates(batch.clips.numpy())
    panels = [
        ClipPanel(datamodule.store.videos[video_index].name, clip)
        for video_index, clip in zip(batch.video_indices.tolist(), clips, strict=True)
    ]
    with replace_output_files(path.parent, [path.name]) as staging_directory:
        save_clip_animation(panels, staging_directory / path.name, column_count=len(panels))
