"""Front views of point cloud clips, as frame grids or animations. y is up and z is depth."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from motionfold.plotting.labels import escape_label

_GRID_FRAME_COUNT = 6
_MAX_ANIMATION_FRAMES = 48


@dataclass(frozen=True)
class ClipPanel:
    """A clip to plot.

    Attributes:
        title: caption, which may contain newlines.
        points: coordinates (T, N, 3).
        values: color values (T, N) between 0 and 1. If None, points are colored by proximity.
    """

    title: str
    points: np.ndarray
    values: np.ndarray | None = None


def save_clip_frames(panels: Sequence[ClipPanel], path: Path, colorbar_label: str) -> None:
    """Save an image with a row of evenly spaced frames for each clip.

    Args:
        panels: the clips.
        path: output image file.
        colorbar_label: the quantity that the color represents.
    """
    figure = Figure(
        figsize=(1.6 + 1.5 * _GRID_FRAME_COUNT, 0.3 + 1.9 * len(panels)), layout="constrained"
    )
    axes_grid = figure.subplots(len(panels), _GRID_FRAME_COUNT, squeeze=False)
    bounds = _compute_bounds(panels)
    for axes_row, panel in zip(axes_grid, panels, strict=True):
        frame_indices = _select_frame_indices(panel, _GRID_FRAME_COUNT)
        for axes, frame_index in zip(axes_row, frame_indices, strict=True):
            scatter = _plot_frame(axes, panel, frame_index, bounds)
            axes.set_xlabel(f"frame {frame_index}", size=8)
        axes_row[0].set_ylabel(_wrap_title(panel.title, width=24), size=9)
    figure.colorbar(
        scatter, ax=axes_grid, label=colorbar_label, shrink=min(1, 2 / len(panels)), ticks=[0, 1]
    )
    figure.savefig(path, dpi=100)


def save_clip_animation(panels: Sequence[ClipPanel], path: Path, column_count: int) -> None:
    """Save a GIF to `path` that shows `panels` in a grid with `column_count` columns."""
    row_count = math.ceil(len(panels) / column_count)
    figure = Figure(figsize=(2.6 * column_count, 3.2 * row_count))
    axes_grid = figure.subplots(
        row_count, column_count, squeeze=False, gridspec_kw={"hspace": 0.35}
    )
    bounds = _compute_bounds(panels)
    frame_count = min(_MAX_ANIMATION_FRAMES, max(len(panel.points) for panel in panels))
    writer = PillowWriter(fps=6)
    with writer.saving(figure, path, dpi=80):
        for step in range(frame_count):
            for axes, panel in zip(axes_grid.ravel(), panels, strict=False):
                axes.clear()
                _plot_frame(axes, panel, _select_frame_indices(panel, frame_count)[step], bounds)
                axes.set_title(_wrap_title(panel.title, width=30), size=8)
            writer.grab_frame()


def _plot_frame(
    axes: Axes, panel: ClipPanel, frame_index: int, bounds: tuple[np.ndarray, np.ndarray]
) -> PathCollection:
    lower, upper = bounds
    points = panel.points[frame_index]
    proximity = (upper[2] - points[:, 2]) / max(upper[2] - lower[2], 1e-9)
    values = proximity if panel.values is None else panel.values[frame_index]
    back_to_front = np.argsort(proximity)
    scatter = axes.scatter(
        x=points[back_to_front, 0],
        y=points[back_to_front, 1],
        s=min(30, max(1.5, 3000 / len(points))),
        c=values[back_to_front],
        cmap="viridis" if panel.values is None else "plasma",
        vmin=0,
        vmax=1,
        linewidths=0,
    )
    margin = 0.05 * (upper - lower).max()
    axes.set(
        xlim=(lower[0] - margin, upper[0] + margin),
        ylim=(lower[1] - margin, upper[1] + margin),
        xticks=[],
        yticks=[],
        aspect="equal",
    )
    return scatter


def _compute_bounds(panels: Sequence[ClipPanel]) -> tuple[np.ndarray, np.ndarray]:
    points = np.concatenate([panel.points.reshape(-1, 3) for panel in panels])
    return points.min(axis=0), points.max(axis=0)


def _select_frame_indices(panel: ClipPanel, frame_count: int) -> list[int]:
    return np.linspace(0, len(panel.points) - 1, frame_count).round().astype(int).tolist()


def _wrap_title(title: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width) for line in escape_label(title).split("\n"))
