"""Logging to Weights & Biases, in which no failure can stop a run."""

import logging
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, Literal, override

import numpy as np
from lightning.pytorch.loggers import WandbLogger
from numpy import ndarray

from callbacks.wandb_redaction import redact_config, redact_group
from datamodules.base import VideoDataModule
from motionfold.utils.atomic import write_text_atomically

logger = logging.getLogger("motionfold")

WandbMode = Literal["online", "offline"]
STEP_KEY = "trainer/global_step"  # The key under which WandbLogger logs the step.
SERVER_TIMEOUT_SECONDS = 30  # At the start and at the end of a run.
LOGGED_CLIP_COUNT = 4
LOGGED_FRAME_COUNT = 4
MAX_ERROR_LENGTH = 200
FIGURES_WITHOUT_NAMES = ("confusion",)  # The other figures show video names.
# By default, wandb collects the command line, the working directory, the host and user names, the
# git remote, the code, the package list and the console output.
_COLLECTION_SETTINGS: dict[str, Any] = {
    "console": "off",
    "disable_code": True,
    "disable_git": True,
    "docker": "",
    "host": "",
    "label_disable": True,
    "save_code": False,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class FaultTolerantWandbLogger(WandbLogger):
    """A WandbLogger that keeps one run id across restarts and turns wandb's errors into warnings.

    It logs nothing until rank 0 calls `start_run`, and nothing after wandb has failed.

    Args:
        run_directory: directory that stores the run id and wandb's files.
        mode: "online" falls back to "offline" if the server is unavailable.
        group: wandb group of the run, which also prefixes its name.
        upload_data: if True, also log clips, all figures, and the paths and subjects in the config.
    """

    def __init__(
        self, run_directory: Path, mode: WandbMode, group: str | None, upload_data: bool = False
    ) -> None:
        super().__init__(save_dir=run_directory)
        self.run_directory = run_directory
        self.mode = mode
        self.group = group
        self.upload_data = upload_data
        self._wandb_run: Any = None

    @property
    @override
    def name(self) -> str:
        return "wandb"

    @property
    @override
    def version(self) -> str:
        return self.run_directory.name

    @property
    @override
    def experiment(self) -> Any:
        """The active wandb run, or None. Unlike in the base class, access never starts one."""
        return self._wandb_run

    def start_run(self, config: dict[str, Any]) -> None:
        """Start or resume the wandb run of this run directory, and log `config`."""
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        id_path = self.run_directory / "wandb_id"
        if not id_path.exists():
            write_text_atomically(id_path, secrets.token_hex(6))
        with self._suppress_wandb_errors():
            run_id = id_path.read_text().strip()
            if not self.upload_data:
                config = self._redact_config_and_group(config)
            try:
                self._wandb_run = self._init_run(self.mode, run_id, config)
            except Exception as error:
                logger.warning(
                    "wandb cannot connect (%s), so it logs offline.", _format_error(error)
                )
                wandb.teardown()  # Otherwise the failed attempt keeps the id in use.
                self._wandb_run = self._init_run("offline", run_id, config)
            self._wandb_run.define_metric("*", step_metric=STEP_KEY)

    def _redact_config_and_group(self, config: dict[str, Any]) -> dict[str, Any]:
        config = redact_config(config)
        if self.group:
            self.group = redact_group(self.group, config, self.run_directory)
        return config | {"wandb_group": self.group}

    def _init_run(self, mode: WandbMode, run_id: str, config: dict[str, Any]) -> Any:
        import wandb

        timeouts: dict[str, Any] = {
            name: float(os.environ.get(f"WANDB_{name.upper()}", SERVER_TIMEOUT_SECONDS))
            for name in ("init_timeout", "finish_timeout")
        }
        run_name = self.run_directory.name
        return wandb.init(
            project=os.environ.get("WANDB_PROJECT", "motionfold"),
            name=f"{self.group}/{run_name}" if self.group else run_name,
            group=self.group,
            id=run_id,
            resume="allow",  # Otherwise, syncing an offline part replaces the earlier parts.
            # None lets WANDB_MODE or `wandb offline` override online logging.
            mode=None if mode == "online" else mode,
            dir=self.run_directory,
            config=config,
            settings=wandb.Settings(quiet=True, **_COLLECTION_SETTINGS, **timeouts),
        )

    @override
    def log_hyperparams(self, params: Any) -> None:
        """Ignore `params`, because `start_run` logs the complete config."""

    @override
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if self._wandb_run is not None:
            with self._suppress_wandb_errors():
                super().log_metrics(metrics, step)

    def log_clips(self, datamodule: VideoDataModule) -> None:
        """Log a few preprocessed training clips of `datamodule` in 3D, if `upload_data` is set."""
        if self._wandb_run is None or not self.upload_data:
            return
        import wandb

        with self._suppress_wandb_errors():
            batch = datamodule.sample_batch("train", LOGGED_CLIP_COUNT)
            point_clouds = [
                wandb.Object3D(
                    _create_point_cloud(clip, datamodule),
                    caption=datamodule.store.videos[video_index].name,
                )
                for clip, video_index in zip(
                    batch.clips.numpy(), batch.video_indices.tolist(), strict=True
                )
            ]
            self._wandb_run.log({"clips": point_clouds})

    def log_results(self, metrics: dict[str, Any]) -> None:
        """Log the numbers and tables of `metrics`, the content of metrics.json, and the figures."""
        if self._wandb_run is None:
            return
        import wandb

        with self._suppress_wandb_errors():
            numbers = {key: value for key, value in metrics.items() if isinstance(value, Real)}
            self._wandb_run.summary.update(numbers)
            media: dict[str, Any] = {
                f"figures/{path.stem}": wandb.Image(str(path))
                for path in sorted(self.run_directory.glob("figures/*.png"))
                if self.upload_data or path.stem in FIGURES_WITHOUT_NAMES
            }
            for key, value in metrics.items():
                if key.endswith("/per_class") and value:
                    media[key] = self._save_per_class_table(key, value)
            self._wandb_run.log(media)

    def _save_per_class_table(self, key: str, metrics: dict[str, dict[str, float]]) -> Any:
        """Save `metrics` by class name as a file of the run, and return a reference to log.

        A logged `wandb.Table` would also become an artifact, whose manifest has an absolute path.
        """
        import wandb

        table = wandb.Table(
            columns=["class", *next(iter(metrics.values()))],
            data=[[class_name, *row.values()] for class_name, row in metrics.items()],
        )
        table.bind_to_run(self._wandb_run, key, self._wandb_run.step)
        return table.to_json(self._wandb_run)

    def finish_run(self, failed: bool) -> None:
        """Finish the wandb run, with exit code 1 if `failed` is True."""
        if self._wandb_run is not None:
            with self._suppress_wandb_errors():
                self._wandb_run.finish(exit_code=int(failed))
            self._wandb_run = None

    @contextmanager
    def _suppress_wandb_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._wandb_run = None
            logger.warning(
                "wandb failed (%s). The run continues and logs only to local files.",
                _format_error(error),
            )


def _create_point_cloud(clip: ndarray, datamodule: VideoDataModule) -> ndarray:
    """Return xyzrgb rows of some frames of `clip`, side by side and colored from blue to red."""
    times = np.linspace(0, 1, LOGGED_FRAME_COUNT)
    frame_indices = (times * (len(clip) - 1)).round().astype(int)
    frames = datamodule.to_display_coordinates(clip[frame_indices])
    frames[..., 0] += times[:, None] * LOGGED_FRAME_COUNT * np.ptp(frames[..., 0])
    frame_colors = 255 * np.stack([times, np.full_like(times, 0.3), 1 - times], axis=1)
    point_colors = np.repeat(frame_colors.round(), frames.shape[1], axis=0)
    return np.hstack([frames.reshape(-1, 3)[:, [0, 2, 1]], point_colors])  # In wandb, z is up.


def _format_error(error: Exception) -> str:
    return " ".join(str(error).split())[:MAX_ERROR_LENGTH] or type(error).__name__
