"""A Weights & Biases workspace with panels for the metrics that runs log."""

import os
from typing import Any

from motionfold.errors import InputError

STEP_KEY = "trainer/global_step"
LINE_PLOT_KEYS = {
    "Training": ["train/task_loss", "train/accuracy", "train/learning_rate"],
    "MotionPDE": ["train/regularizer_loss", "train/alignment"],
    "Scores": ["monitor/video_accuracy", "val/video_accuracy", "val/frame_accuracy"],
    "Pre-training": ["probe/linear_accuracy", "probe/knn_accuracy", "probe/effective_rank"],
    "Speed": ["speed/clips_per_second", "speed/data_wait_share", "speed/peak_memory_gib"],
}
MEDIA_KEYS = ["figures/confusion", "clips"]
PRIMARY_METRIC_KEY = "test/video_accuracy"
PER_CLASS_TABLE_KEY = "test/per_class"
_MAX_ERROR_LENGTH = 200


def save_dashboard(
    entity: str | None = None, project: str | None = None, url: str | None = None
) -> str:
    """Save a Weights & Biases workspace for the runs of a project. It requires `wandb login`.

    Args:
        entity: wandb user or team. By default $WANDB_ENTITY.
        project: wandb project. By default $WANDB_PROJECT, or else motionfold.
        url: URL of an existing view to update. By default a new view is created.

    Returns:
        The URL of the saved view.
    """
    entity = entity or os.environ.get("WANDB_ENTITY")
    if not entity:
        raise InputError("Set `entity` or $WANDB_ENTITY to a wandb user or team.")
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    workspace = build_workspace(entity, project or os.environ.get("WANDB_PROJECT", "motionfold"))
    try:
        if url:
            sections = workspace.sections
            workspace = workspace.from_url(url)
            workspace.sections = sections
        return workspace.save().url
    except Exception as error:
        cause = " ".join(str(error).split())[:_MAX_ERROR_LENGTH]
        raise InputError(
            f"Cannot save the dashboard to wandb ({cause}). Run `wandb login`, and log a run to "
            "the project first."
        ) from error


def build_workspace(entity: str, project: str) -> Any:
    """Return an unsaved `Workspace` for `project` of the wandb user or team `entity`."""
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2 as panels

    panels_by_section = {
        name: [panels.LinePlot(title=key, x=STEP_KEY, y=[key]) for key in keys]
        for name, keys in LINE_PLOT_KEYS.items()
    }
    panels_by_section["Results"] = [
        panels.BarPlot(title=PRIMARY_METRIC_KEY, metrics=[PRIMARY_METRIC_KEY]),
        panels.WeavePanelSummaryTable(table_name=PER_CLASS_TABLE_KEY),
        *(panels.MediaBrowser(media_keys=[key]) for key in MEDIA_KEYS),
    ]
    return workspaces.Workspace(
        name="motionfold",
        entity=entity,
        project=project,
        sections=[
            workspaces.Section(name, section_panels, is_open=True)
            for name, section_panels in panels_by_section.items()
        ],
        runset_settings=workspaces.RunsetSettings(groupby=[workspaces.Config("wandb_group")]),
    )
