"""Instantiate the model and the DataModule of a config, a checkpoint or an export."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning import seed_everything

from callbacks.precision import GPUPrecision
from datamodules.base import VideoDataModule
from datamodules.skeletons import SkeletonDataModule
from lightning_modules.task import Task
from motionfold.errors import InputError
from motionfold.inference.export_format import (
    Export,
    is_export_directory,
    read_export,
)
from motionfold.runs.checkpoints import (
    CheckpointMetadata,
    find_latest_valid_checkpoint,
    read_checkpoint,
)
from motionfold.runs.directory import get_last_checkpoint_path
from motionfold.utils.yaml_format import parse_stored_yaml
from motionfold.utils.yaml_nodes import make_depth_error
from motionfold_experiments.assignments import check_null_values, log_replaced_classes
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.lightning_compat import suppress_lightning_noise
from motionfold_experiments.parser import (
    convert_constructor_errors,
    create_parser,
    dump_config,
    parse_config,
)
from motionfold_experiments.stored_config import convert_export_to_recipe, prepend_stored_config
from motionfold_experiments.trainer import check_trainer_kwargs

_PATH_KEYS = ("data.init_args.root", "data.init_args.cache_dir", "ckpt_path", "pretrained")
_MIN_TF32_CAPABILITY = (8, 0)  # Ampere introduced both TF32 and bfloat16.


class Experiment:
    """The seeded model and the DataModule of a config. It writes nothing but the data's store.

    Use `build_experiment` or `load_trained_experiment` to create one.

    Args:
        config: a complete config. Its first source is the checkpoint or export, if there is one.
        checkpoint: content of the checkpoint that `ckpt_path` names.
        export: the export to evaluate, instead of a checkpoint.

    Attributes:
        options: every parsed value by its full key, such as "trainer.max_epochs".
    """

    @suppress_lightning_noise()
    def __init__(
        self,
        config: ExperimentConfig,
        checkpoint: dict[str, Any] | None = None,
        export: Export | None = None,
    ) -> None:
        self.config = config
        self.checkpoint = checkpoint
        self.export = export
        torch.backends.cudnn.allow_tf32 = False  # TF32 rounds the SPD convolutions to 10 bits.
        self._parser = create_parser()
        with convert_constructor_errors():
            self.options = parse_config(self._parser, config)
            self._check_options()
            self._seed_generators()
            for key in _PATH_KEYS:  # The saved config must work from any working directory.
                if self.options.get(key):
                    self.options[key] = str(Path(self.options[key]).expanduser().resolve())
            check_trainer_kwargs(vars(self.options["trainer"]))
            self._instances = self._parser.instantiate(self.options)
        self.model: Task = self._instances["model"]
        self.datamodule: VideoDataModule = self._instances["data"]

    @property
    def tests_after_fit(self) -> bool:
        """Whether training ends with an evaluation of the test split."""
        has_labels = self.model.needs_labels and self.datamodule.has_test_labels
        return self.options["test_after_fit"] and has_labels

    @property
    def trainer_kwargs(self) -> dict[str, Any]:
        """The configured arguments of `Trainer`, with the accelerator resolved."""
        kwargs = dict(vars(self._instances["trainer"]))
        if kwargs["accelerator"] == "auto":  # The operators have no kernels for Apple's GPU.
            kwargs["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
        if self.datamodule.monitor_clips is None:  # The best test epoch is a maximum over all.
            kwargs["check_val_every_n_epoch"] = 1
        return kwargs

    @property
    def gpu_precision(self) -> GPUPrecision:
        """The `gpu_precision` that applies to this model, hardware and trainer."""
        kwargs = self.trainer_kwargs
        if (
            kwargs["accelerator"] not in ("cuda", "gpu")
            or kwargs["precision"] is not None
            or isinstance(self.datamodule, SkeletonDataModule)  # SPD layers need float32.
            or not torch.cuda.is_available()
            or torch.cuda.get_device_capability() < _MIN_TF32_CAPABILITY
        ):
            return "float32"
        return self.options["gpu_precision"]

    @cached_property
    def config_yaml(self) -> str:
        """Every option, as a recipe that starts this experiment from the beginning."""
        return dump_config(self._parser, self.options)

    @property
    def resolved_config(self) -> dict[str, Any]:
        """A new dictionary with the content of `config_yaml`."""
        return parse_stored_yaml(self.config_yaml, "The config")

    def load_weights(self) -> None:
        """Load the weights of the checkpoint or export, if there is one, without a trainer."""
        checkpoint = self.checkpoint
        if self.export:
            self.model.regularizer = None  # type: ignore[assignment]
            checkpoint = {
                "class_names": self.export.description.class_names,
                "state_dict": self.export.weights,
            }
        if checkpoint:
            self.model.on_load_checkpoint(checkpoint)
            self.model.load_state_dict(checkpoint["state_dict"])

    def _check_options(self) -> None:
        if self.options["ckpt_path"] and not self.checkpoint:  # It would be resumed unchecked.
            raise InputError("`ckpt_path` cannot be set in a recipe. Pass it as an override.")
        values = self.options.as_dict()
        # A stored config has been used before, so its values are left as they are.
        stored_count = 1 if self.checkpoint or self.export else 0
        check_null_values(replace(self.config, sources=self.config.sources[stored_count:]), values)
        log_replaced_classes(self.config, values)

    def _seed_generators(self) -> None:
        seed = self.options["seed_everything"]
        if seed is not False:
            requested_seed = None if seed is True else seed
            self.options["seed_everything"] = seed_everything(requested_seed, workers=True)


def build_experiment(config: ExperimentConfig) -> Experiment:
    """Instantiate `config` for training. A `ckpt_path` override supplies its base config."""
    path = config.ckpt_path
    if path is None:
        if not config.sources:
            raise InputError("No recipe is given. Set `config`, for example to configs/demo.yaml.")
        return Experiment(config)
    check_not_export(path)
    path, checkpoint = find_latest_valid_checkpoint(path) or _read_last_checkpoint(path)
    return Experiment(_prepend_checkpoint(config, path, checkpoint, is_training=True), checkpoint)


def load_trained_experiment(
    ckpt_path: str | Path, config: ExperimentConfig | None = None
) -> Experiment:
    """Instantiate a trained model's experiment for evaluation, without loading the weights.

    Args:
        ckpt_path: a run directory, a checkpoint or an export.
        config: recipes and overrides that take precedence over the saved config.
    """
    config = config or ExperimentConfig()
    path = Path(ckpt_path).expanduser()
    if is_export_directory(path):
        export = read_export(path)
        try:
            recipe = convert_export_to_recipe(export.description)
            config = prepend_stored_config(config, path, recipe, is_training=False)
        except RecursionError:  # Unlike the config of a checkpoint, this one is not YAML.
            raise make_depth_error(path) from None
        return Experiment(config.with_overrides({"ckpt_path": None}), export=export)
    path, checkpoint = _read_last_checkpoint(path)
    return Experiment(_prepend_checkpoint(config, path, checkpoint, is_training=False), checkpoint)


def check_not_export(path: Path) -> None:
    """Raise `InputError` if `path`, which must be a run directory or a checkpoint, is an export."""
    if is_export_directory(path):
        raise InputError(
            f"{path} is an export, expected a run directory or a checkpoint. To train from its "
            "weights, use `pretrained`."
        )


def _read_last_checkpoint(path: Path) -> tuple[Path, dict[str, Any]]:
    """Return the path and content of the checkpoint at `path`, or of the last one in that run."""
    checkpoint_path = get_last_checkpoint_path(path) if path.is_dir() else path
    return checkpoint_path, read_checkpoint(checkpoint_path)


def _prepend_checkpoint(
    config: ExperimentConfig, path: Path, checkpoint: dict[str, Any], is_training: bool
) -> ExperimentConfig:
    """Return `config` after the config of `checkpoint`, with `ckpt_path` set to its `path`."""
    config_yaml = CheckpointMetadata.from_checkpoint(checkpoint).config_yaml
    saved_config = parse_stored_yaml(config_yaml, f"The config in {path}")
    config = prepend_stored_config(config, path, saved_config, is_training=is_training)
    return config.with_overrides({"ckpt_path": path})
