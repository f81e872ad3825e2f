"""The base class of all tasks: optimization, evaluation and checkpoints of a backbone."""

import math
import random
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, override

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.cli import OptimizerCallable
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, distributed, nn

from lightning_modules.acceleration import enable_fused_step, supports_cuda_graph
from lightning_modules.batches import (
    LoaderBatch,
    convert_to_batch,
    count_unpadded_samples,
    unpack_plain_batch,
)
from lightning_modules.metrics.base import EvaluationResult, GroupedSumMetric
from lightning_modules.model_config import MODEL_CONFIG_KEY, build_task, describe_optimizer
from lightning_modules.schedule import Schedule
from motionfold import ranks
from motionfold.data.clips import Batch, MixedBatch, preprocess_batch, truncate_batch
from motionfold.data.sources import Split
from motionfold.errors import InputError
from motionfold.inference.export_format import ExportTask
from motionfold.layers.activation_checkpointing import apply_activation_checkpointing
from motionfold.layers.batch_norm import convert_sync_batchnorm
from motionfold.runs.checkpoints import read_checkpoint
from motionfold.utils.cuda_graph import GraphedLoss
from motionfold.utils.init_args import describe_module, get_class_path, to_plain_data
from motionfold.utils.state_dict import find_state_dict_mismatch

# The prefix of the metric keys for each split, in the validation loop and in the other loops.
VALIDATION_PREFIXES: dict[Split, str] = {"train": "probe", "val": "val", "test": "monitor"}
TEST_PREFIXES: dict[Split, str] = {"train": "probe", "val": "val", "test": "test"}


def compute_regularizer_losses(regularizer: nn.Module, features: Tensor) -> dict[str, Tensor]:
    """Return the loss of `regularizer` on `features`, and its alignment if it reports one."""
    losses = {"regularizer_loss": regularizer(features)}
    if isinstance(alignment := getattr(regularizer, "alignment", None), Tensor):
        losses["alignment"] = alignment
    return losses


@dataclass
class _EvaluationEpoch:
    """The state of one evaluation epoch. It keeps the metrics out of the task's submodules."""

    default_split: Split
    prefixes: dict[Split, str]
    max_clip_count: int | None  # Later clips of this rank are repeats.
    metrics: dict[str, GroupedSumMetric] = field(default_factory=dict)
    is_finite: Tensor | bool = True
    clip_count: int = 0


class Task(LightningModule):
    """Train a backbone. A subclass implements `forward`, `compute_losses` and `create_metric`.

    A DataLoader may yield `Batch` objects, or (clips, labels) tensors with normalized clips
    (B, T, N, 3), in which case each clip counts as one video.

    Args:
        class_names: name of each class. An experiment takes them from the data.
        backbone: maps clips to (features, points), and has an integer attribute `channels`.
        optimizer: builds the optimizer from the parameters. The default is AdamW.
        schedule: the learning rate schedule, and the stages that freeze submodules.
        compile: whether to run the backbone through torch.compile.
        activation_checkpointing: whether to save memory by recomputing the backbone's layers in
            the backward pass.
        cuda_graph: whether to replay each training step as one CUDA graph. It applies to built-in
            models on a single GPU.
    """

    primary_metric: str  # The metric that the summary of each epoch shows.
    needs_labels = True
    export_task: ExportTask = "backbone"

    def __init__(
        self,
        class_names: list[str],
        backbone: nn.Module,
        optimizer: OptimizerCallable | None = None,
        schedule: Schedule = Schedule(),  # noqa: B008 (the dataclass is frozen)
        compile: bool = False,
        activation_checkpointing: bool = False,
        cuda_graph: bool = False,
    ) -> None:
        super().__init__()
        channels = getattr(backbone, "channels", None)
        if not isinstance(channels, int):
            raise InputError(
                f"{type(backbone).__name__} must have an integer attribute named channels, got "
                f"{channels!r}."
            )
        self.class_names = [str(name) for name in class_names]
        self.backbone = backbone
        self.channels = channels
        # AdamW is not the parameter's default: jsonargparse would pass its arguments on to a
        # different optimizer class.
        self.create_optimizer = optimizer or torch.optim.AdamW
        # This rejects invalid optimizer arguments before a run starts.
        trial_optimizer = self.create_optimizer([nn.Parameter(torch.zeros(1, 1))])
        self.schedule = schedule
        # The results of the current weights, by metric prefix.
        self.results: dict[str, EvaluationResult] = {}
        # The constructor arguments as plain data, for `load_from_checkpoint`.
        self.init_args: dict[str, Any] = {
            "class_names": self.class_names,
            "backbone": describe_module(backbone),
            "optimizer": describe_optimizer(trial_optimizer),
            "schedule": to_plain_data(asdict(schedule)),
            "compile": compile,
            "activation_checkpointing": activation_checkpointing,
            "cuda_graph": cuda_graph,
        }
        # Recomputation reads the generator state on the host, which a capture forbids.
        self._allows_cuda_graph = cuda_graph and not activation_checkpointing
        self._graphed_loss: GraphedLoss | None = None
        if activation_checkpointing:
            apply_activation_checkpointing(backbone)
        if compile:
            backbone.compile()

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | Path,
        map_location: str | torch.device | None = None,
        *,
        strict: bool = True,
        weights_only: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Rebuild a task from a checkpoint, without executing any code that the file names.

        Only motionfold's classes and the optimizers of torch.optim are constructed.

        Args:
            checkpoint_path: a checkpoint of a run or of a plain Trainer, or a run directory.
            map_location: device of the returned task. The default is the CPU.
            strict: whether the checkpoint must have exactly the task's state_dict keys.
            weights_only: must be True.
            kwargs: constructor arguments that replace the stored ones. Pass each custom class
                here, such as `backbone=MyBackbone()`.
        """
        if not weights_only:
            raise InputError("`weights_only` must be True: a checkpoint must not execute code.")
        path = Path(checkpoint_path).expanduser()
        checkpoint = read_checkpoint(path, require_metadata=False)
        task = build_task(cls, checkpoint, path, overrides=kwargs)
        task.strict_loading = strict
        task.on_load_checkpoint(checkpoint)
        task.load_state_dict(checkpoint["state_dict"], strict=strict)
        return task if map_location is None else task.to(map_location)

    def check_training_config(self, batch_size: int) -> None:
        """Raise `InputError` if the task cannot train with a total batch size of `batch_size`."""
        self.schedule.check_frozen_names(self)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the training scalars of `batch`, of which "loss" is minimized.

        Each is a mean over the clips of this rank, or over the global batch.
        """
        raise NotImplementedError

    def create_metric(self) -> GroupedSumMetric:
        """Return a new metric that accumulates the results of `compute_outputs`."""
        raise NotImplementedError

    def compute_outputs(self, batch: Batch) -> Tensor:
        """Return the model's output for each clip of the preprocessed `batch`."""
        return self(batch.clips.to(self.dtype))

    @override
    def setup(self, stage: str) -> None:
        # Lightning warns whenever a module has this hook and a DataModule is used. It is intended.
        warnings.filterwarnings(
            "ignore", "You have overridden `on_after_batch_transfer` in `LightningModule` but"
        )
        if stage != "fit":
            return
        self.schedule.check_frozen_names(self)
        if self.trainer.world_size > 1:
            convert_sync_batchnorm(self)

    @override
    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = self.create_optimizer(self.parameters())
        if self.device.type == "cuda":
            enable_fused_step(optimizer)
        try:
            total_steps = self.trainer.estimated_stepping_batches
        except (ValueError, MisconfigurationException) as error:  # A batch limit leaves no batch.
            raise InputError(str(error)) from error
        if not 0 <= total_steps < math.inf:
            raise InputError(
                "The learning rate schedule needs the number of steps. Set `trainer.max_steps`, "
                "or set `trainer.max_epochs` and use a DataLoader that has a length."
            )
        self._total_steps = int(total_steps)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: self.schedule.compute_lr_scale(step, self._total_steps)
        )
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    @override
    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> LoaderBatch:
        return preprocess_batch(batch) if isinstance(batch, Batch | MixedBatch) else batch

    @override
    def on_train_start(self) -> None:
        use_graph = self._allows_cuda_graph and supports_cuda_graph(self)
        self._graphed_loss = GraphedLoss(self) if use_graph else None

    @override
    def on_train_end(self) -> None:
        self._graphed_loss = None

    @override
    def on_train_batch_start(self, batch: LoaderBatch, batch_idx: int) -> None:
        self.results.clear()
        self.schedule.freeze_modules(self, self.global_step, self._total_steps)
        if isinstance(batch, Batch):  # A plain batch has no seed, so the caller's seeding applies.
            self._seed_step(batch.seed, batch_idx)

    def _seed_step(self, run_seed: int, batch_index: int) -> None:
        """Seed the global generators per step, so that dropout resumes exactly without state."""
        entropy = [run_seed, self.current_epoch, batch_index, self.global_rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        for set_seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
            set_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    @override
    def training_step(self, batch: LoaderBatch, batch_idx: int) -> dict[str, Any]:
        batch = self._convert_batch(batch)
        with ranks.sharing(batch.per_rank_batch_sizes):
            losses = self._compute_step_losses(batch)
            local_fraction = ranks.get_local_fraction()
        means = torch.stack([value.detach().float() for value in losses.values()]) * local_fraction
        if self.trainer.world_size > 1:
            distributed.all_reduce(means)
        logged_metrics = {f"train/{name}": mean for name, mean in zip(losses, means, strict=True)}
        learning_rate = self.trainer.optimizers[0].param_groups[0]["lr"]
        logged_metrics["train/learning_rate"] = means.new_full((), learning_rate)
        self.log_dict(logged_metrics, batch_size=len(batch.clips))
        # DDP weights the gradients of all ranks equally, so scale each loss by its clip count.
        return {
            "loss": losses["loss"] * (local_fraction * self.trainer.world_size),
            "batch_loss": logged_metrics["train/loss"],
            "clip_count": sum(batch.per_rank_batch_sizes),
        }

    def _compute_step_losses(self, batch: Batch) -> dict[str, Tensor]:
        if self._graphed_loss is None:
            return self.compute_losses(batch)
        return self._graphed_loss(
            lambda clips, labels: self.compute_losses(batch._replace(clips=clips, labels=labels)),
            batch.clips,
            batch.labels,
        )

    def _convert_batch(self, batch: LoaderBatch, clip_offset: int = 0) -> Batch:
        return convert_to_batch(
            batch,
            require_labels=self.needs_labels,
            clip_offset=clip_offset,
            rank=self.global_rank,
            world_size=self.trainer.world_size,
        )

    @override
    def on_validation_epoch_start(self) -> None:
        self._evaluation = _EvaluationEpoch(
            default_split="val",
            prefixes=VALIDATION_PREFIXES,
            max_clip_count=count_unpadded_samples(self.trainer.val_dataloaders),
        )

    @override
    def on_test_epoch_start(self) -> None:
        self._evaluation = _EvaluationEpoch(
            default_split="test",
            prefixes=TEST_PREFIXES,
            max_clip_count=count_unpadded_samples(self.trainer.test_dataloaders)
            if self.trainer.testing
            else None,
        )

    @override
    def validation_step(self, batch: LoaderBatch, batch_idx: int) -> None:
        self._evaluate_batch(batch)

    @override
    def predict_step(self, batch: LoaderBatch, batch_idx: int) -> Tensor:  # type: ignore[override]
        """Return the outputs for this rank's clips. A `Batch` also counts toward `results`."""
        if isinstance(batch, Batch):
            return self._evaluate_batch(batch)
        clips, _ = unpack_plain_batch(batch)
        return self(clips.to(self.dtype))

    def _evaluate_batch(self, batch: LoaderBatch) -> Tensor:
        evaluation = self._evaluation
        batch = self._convert_batch(batch, evaluation.clip_count)
        split = batch.split or evaluation.default_split
        outputs = self.compute_outputs(batch)
        evaluation.is_finite = outputs.isfinite().all() & evaluation.is_finite

        prefix = evaluation.prefixes[split]
        if prefix not in evaluation.metrics:
            evaluation.metrics[prefix] = self.create_metric()
        # A rank that has no clip of the batch runs a placeholder clip, which must not count.
        local_count = batch.per_rank_batch_sizes[self.global_rank]
        if evaluation.max_clip_count is not None:
            local_count = min(local_count, evaluation.max_clip_count - evaluation.clip_count)
        evaluation.clip_count += len(outputs)
        outputs = outputs[:local_count]
        local_batch = truncate_batch(batch, local_count)._replace(split=split)
        evaluation.metrics[prefix].update(outputs, local_batch)
        return outputs

    @override
    def on_validation_epoch_end(self) -> None:
        evaluation = self._evaluation
        del self._evaluation
        if not self.trainer.strategy.reduce_boolean_decision(bool(evaluation.is_finite)):
            raise InputError(
                "The model's outputs are not finite, so no metric can be computed. Train it again "
                "with a lower `model.optimizer.lr`."
            )
        for prefix, metric in evaluation.metrics.items():
            self.results[prefix] = metric.compute_result()
            if not self.trainer.predicting:
                metrics = self.results[prefix].compute_metrics()
                self.log_dict({f"{prefix}/{name}": float(value) for name, value in metrics.items()})

    on_predict_epoch_start = on_test_epoch_start
    test_step = validation_step
    on_test_epoch_end = on_validation_epoch_end
    on_predict_epoch_end = on_validation_epoch_end

    @override
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["class_names"] = self.class_names
        checkpoint[MODEL_CONFIG_KEY] = {
            "class_path": get_class_path(type(self)),
            "init_args": self.init_args,
        }

    @override
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["class_names"] != self.class_names:
            raise InputError(
                "The checkpoint was trained on different classes: its "
                f"{len(checkpoint['class_names'])} class names differ from the model's "
                f"{len(self.class_names)}. Use the dataset and the class options of its run."
            )
        mismatched_key = find_state_dict_mismatch(checkpoint["state_dict"], self)
        if mismatched_key and self.strict_loading:
            raise InputError(
                f"The checkpoint's weights do not match this model, starting at {mismatched_key}. "
                "Remove the options that change the architecture."
            )
