"""Writing of a run's results: metrics.json, the predictions and the figures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks.early_stopping import EarlyStopping, EarlyStoppingReason

from datamodules.base import VideoDataModule
from lightning_modules.metrics.base import EvaluationResult, Predictions, SummaryRow
from lightning_modules.task import Task
from motionfold.runs.checkpoints import RESULTS_STATE_KEY
from motionfold.runs.directory import METRICS_FILENAME
from motionfold.runs.identity import IDENTITY_KEY, RunIdentity
from motionfold.runs.records import FORMAT_VERSION
from motionfold.utils.atomic import write_json_atomically
from motionfold.utils.outputs import stage_files
from motionfold.utils.text_encoding import escape_surrogates

BEST_EPOCH_KEY = "papers_convention/best_test_epoch"
BEST_ACCURACY_KEY = "papers_convention/best_test_epoch_accuracy"


@dataclass(frozen=True)
class RunResults:
    """The results that `ResultsWriter` wrote.

    Attributes:
        metrics: the content of metrics.json.
        summary_rows: the rows of the summary table.
        notes: sentences that qualify the table.
    """

    metrics: dict[str, Any]
    summary_rows: list[SummaryRow]
    notes: list[str]


class ResultsWriter(Callback):
    """Track the progress of training, for `write_results` to record when the run has ended.

    Args:
        identity: the hashes of the run's data and custom classes, to record with its metrics.
    """

    def __init__(self, identity: RunIdentity | None = None) -> None:
        self.identity = identity
        # Checkpoints store this record, so that a later evaluation can report it.
        self.training_record: dict[str, Any] = {}
        self._early_stopping: EarlyStopping | None = None

    @property
    @override
    def state_key(self) -> str:
        return RESULTS_STATE_KEY

    @override
    def state_dict(self) -> dict[str, Any]:
        # Early stopping decides after on_train_epoch_end below, but before the checkpoint is saved.
        if _has_stopped_early(self._early_stopping):
            self.training_record["partial"] = False
        return dict(self.training_record)

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.training_record = dict(state_dict)

    @override
    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if _has_stopped_early(trainer.early_stopping_callback):
            trainer.should_stop = True  # The run was interrupted after its training had ended.

    @override
    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        self.training_record["partial"] = True

    @override
    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        is_limited = trainer.fast_dev_run or not _is_unlimited(trainer.limit_train_batches)  # type: ignore[attr-defined]
        self._early_stopping = None if is_limited else trainer.early_stopping_callback
        epoch_count = trainer.current_epoch + 1
        if trainer.max_epochs is not None and trainer.max_epochs > 0:
            is_finished = epoch_count >= trainer.max_epochs and trainer.is_last_batch
        else:
            is_finished = trainer.global_step >= trainer.max_steps
        self.training_record |= {
            "partial": bool(is_limited or not is_finished),
            "epochs": epoch_count,
            "steps": trainer.global_step,
            "accumulate_grad_batches": trainer.accumulate_grad_batches,
        }

    @override
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        datamodule = trainer.datamodule  # type: ignore[attr-defined]
        uses_all_clips = (
            isinstance(datamodule, VideoDataModule) and datamodule.monitor_clips is None
        )
        is_full_test = uses_all_clips and _is_unlimited(trainer.limit_val_batches)
        if trainer.state.fn != "fit" or trainer.sanity_checking or not is_full_test:
            return
        accuracy = trainer.callback_metrics.get("monitor/video_accuracy")
        if accuracy is not None and accuracy > self.training_record.get(BEST_ACCURACY_KEY, -1):
            self.training_record[BEST_ACCURACY_KEY] = float(accuracy)
            self.training_record[BEST_EPOCH_KEY] = trainer.current_epoch

    def write_results(
        self, trainer: Trainer, task: Task, datamodule: VideoDataModule, prefixes: list[str]
    ) -> RunResults:
        """Write metrics.json, the predictions and the figures, and return the results.

        Args:
            trainer: the trainer, whose `default_root_dir` receives the files.
            task: the evaluated task.
            datamodule: the data that the task was evaluated on.
            prefixes: keys of `task.results` to record. The last one that is present also supplies
                the predictions, the figures and the per-class rows.
        """
        run_directory = Path(trainer.default_root_dir)
        metrics = self._describe_run(trainer, datamodule, is_tested="test" in prefixes)
        evaluated_prefixes = [prefix for prefix in prefixes if prefix in task.results]
        rows = []
        for prefix in evaluated_prefixes:
            result = task.results[prefix]
            metrics |= {f"{prefix}/{key}": value for key, value in result.compute_metrics().items()}
            if isinstance(result, Predictions):
                per_class_metrics = result.compute_per_class_metrics(task.class_names)
                metrics[f"{prefix}/per_class"] = per_class_metrics
                metrics[f"{prefix}/confusion"] = result.compute_confusion_matrix().tolist()
                if prefix == evaluated_prefixes[-1]:
                    rows += _create_per_class_rows(per_class_metrics, result.sample_unit)
                    with stage_files(run_directory) as staging_directory:
                        self.write_predictions(staging_directory, result, datamodule)
                        result.save_figures(
                            staging_directory / "figures",
                            _get_video_names(datamodule),
                            task.class_names,
                        )
            for row in result.create_summary_rows():
                rows.append(row._replace(name=f"{prefix} {row.name}"))
        # Written last, because its presence marks the run as finished.
        write_json_atomically(run_directory / METRICS_FILENAME, metrics)
        return RunResults(metrics, rows, _create_notes(metrics))

    @staticmethod
    def write_predictions(
        output_directory: Path, result: EvaluationResult, datamodule: VideoDataModule
    ) -> Path:
        """Write the predictions of a supervised task to a file, and return its path.

        Args:
            output_directory: existing directory for the file.
            result: a value of `task.results`.
            datamodule: the source of the video names and class names.
        """
        assert isinstance(result, Predictions)
        video_names = _get_video_names(datamodule)
        class_names = list(map(escape_surrogates, datamodule.class_names))
        return result.write_file(output_directory, video_names, class_names)

    def _describe_run(
        self, trainer: Trainer, datamodule: VideoDataModule, is_tested: bool
    ) -> dict[str, Any]:
        batch_limit = trainer.limit_test_batches if is_tested else trainer.limit_val_batches
        training_record = self.state_dict()
        description = {
            "format": FORMAT_VERSION,
            **training_record,
            "partial": training_record.get("partial", True) or not _is_unlimited(batch_limit),
            "data/videos": len(datamodule.store.videos),
            "data/expected_videos": datamodule.expected_video_count,
            "data/folds": datamodule.fold_count,
            "data/skipped_videos": len(datamodule.store.skipped_videos),
            "data/repaired_frames": datamodule.store.repaired_frame_count,
        }
        if self.identity:
            description[IDENTITY_KEY] = self.identity.to_dict()
        return description


def _has_stopped_early(callback: EarlyStopping | None) -> bool:
    return callback is not None and callback.stopping_reason != EarlyStoppingReason.NOT_STOPPED


def _is_unlimited(batch_limit: float) -> bool:
    """Return whether `batch_limit` is the float 1.0. To Lightning, the integer 1 is one batch."""
    return isinstance(batch_limit, float) and batch_limit == 1.0


def _get_video_names(datamodule: VideoDataModule) -> list[str]:
    return [escape_surrogates(video.name) for video in datamodule.store.videos]


def _create_per_class_rows(
    per_class_metrics: dict[str, dict[str, float]], unit: str
) -> list[SummaryRow]:
    return [
        SummaryRow(f"  {name}", values["accuracy"], f"{values['correct']} of {values[unit]} {unit}")
        for name, values in per_class_metrics.items()
    ]


def _create_notes(metrics: dict[str, Any]) -> list[str]:
    notes = []
    if BEST_EPOCH_KEY in metrics:
        notes.append(
            f"Best test epoch (the papers' convention): {metrics[BEST_EPOCH_KEY]}, "
            f"{100 * metrics[BEST_ACCURACY_KEY]:.2f}%"
        )
    if skipped_count := metrics["data/skipped_videos"]:
        notes.append(f"{skipped_count} unreadable videos were excluded from the dataset.")
    if metrics["partial"]:
        notes.append("These scores are partial: training or evaluation was incomplete.")
    return notes
