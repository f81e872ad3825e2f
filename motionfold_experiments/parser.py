"""Parse and validate an `ExperimentConfig` against the signatures of the classes that it names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning
from jsonargparse import ActionConfigFile, ArgumentError, Namespace, set_dumper, set_loader
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from callbacks.precision import GPUPrecision
from callbacks.wandb_logger import WandbMode
from datamodules.base import VideoDataModule
from lightning_modules.task import Task
from motionfold.errors import InputError
from motionfold.ops import Backend
from motionfold.utils.yaml_format import dump_yaml
from motionfold_experiments.config import ExperimentConfig
from motionfold_experiments.lightning_compat import suppress_lightning_noise
from motionfold_experiments.yaml_reader import YamlSyntaxError, parse_yaml

# Backbone arguments that are linked to the DataModule attributes of the same names.
LINKED_BACKBONE_ARGUMENTS = ("joints", "frames", "bodies")
_TRAINER_DEFAULTS = {
    "trainer.devices": 1,
    "trainer.num_sanity_val_steps": 0,
    "trainer.log_every_n_steps": 10,
    "trainer.enable_model_summary": False,
}
# Name: (type, default, help text).
_OPTIONS: dict[str, tuple[Any, Any, str]] = {
    "ckpt_path": (str | None, None, "Checkpoint to evaluate or resume. It includes its config."),
    "test_after_fit": (bool, True, "Evaluate the test split after training. Disable it to tune."),
    "pretrained": (str | None, None, "Run, checkpoint or export that initializes the backbone."),
    "new_geometry": (bool, False, "Allow the radius and strides to differ from the pre-trained."),
    "checkpoint_minutes": (float, 5.0, "Interval between checkpoints within an epoch."),
    "wandb": (WandbMode | None, None, "Also log to Weights & Biases, in this mode."),
    "wandb_group": (str | None, None, "Weights & Biases group. A sweep sets it to its name."),
    "wandb_upload_data": (bool, False, "Also send clips, names and paths to Weights & Biases."),
    "trust_classes": (list[str] | str | None, None, "Classes that a checkpoint may name: a.B,c.D"),
    "ops_backend": (Backend, "auto", "Implementation of the point operators."),
    "gpu_precision": (
        GPUPrecision,
        "tf32",
        "Precision of point cloud training on CUDA, unless trainer.precision is set.",
    ),
}
# Lines of a jsonargparse error that only list the other members of a union type.
_UNION_DETAIL_PATTERN = re.compile(
    r"Does not validate against|Subtypes:|Errors:|Given value|Expected a <class 'NoneType'>"
)
_PARSER_MODE = "motionfold_yaml"  # Other parsers in the process keep jsonargparse's YAML 1.1.
set_loader(_PARSER_MODE, lambda text: parse_yaml(text, "The value"), exceptions=(YamlSyntaxError,))
set_dumper(_PARSER_MODE, dump_yaml)


def get_option_types() -> dict[str, Any]:
    """Return the type of each top-level option, except for the trainer, the model and the data."""
    return {"seed_everything": int} | {name: option[0] for name, option in _OPTIONS.items()}


def create_parser(**parser_kwargs: Any) -> LightningArgumentParser:
    """Return a parser of LightningCLI's config layout, created with `parser_kwargs`."""
    parser = LightningArgumentParser(parser_mode=_PARSER_MODE, exit_on_error=False, **parser_kwargs)
    parser.add_argument("-c", "--config", action=ActionConfigFile, help="Path of a recipe.")
    parser.add_argument(
        "--seed_everything",
        type=bool | int,
        default=0,
        help="Seed of the weights, the clip order and the sampling. If true, a random seed.",
    )
    parser.add_lightning_class_args(Trainer, "trainer")
    for action in parser._actions:
        if action.dest in ("trainer.accelerator", "trainer.strategy"):
            # A file named "auto" in the working directory would be read as a config.
            action._enable_path = False  # type: ignore[attr-defined]
    parser.set_defaults(_TRAINER_DEFAULTS)
    parser.add_lightning_class_args(Task, "model", subclass_mode=True)
    parser.add_lightning_class_args(VideoDataModule, "data", subclass_mode=True)
    for name, (option_type, default, help_text) in _OPTIONS.items():
        parser.add_argument(f"--{name}", type=option_type, default=default, help=help_text)
    parser.link_arguments("seed_everything", "data.init_args.seed", compute_fn=int)
    parser.link_arguments("data.class_names", "model.init_args.class_names", apply_on="instantiate")
    for name in LINKED_BACKBONE_ARGUMENTS:  # A link is ignored if the backbone lacks the argument.
        target = f"model.init_args.backbone.init_args.{name}"
        parser.link_arguments(f"data.{name}", target, apply_on="instantiate")
    return parser


@suppress_lightning_noise()
def parse_config(parser: LightningArgumentParser, config: ExperimentConfig) -> Namespace:
    """Return every option of `config`, with the defaults of `parser` filled in."""
    try:
        return _parse_sources_and_overrides(parser, config)
    except ArgumentError as error:
        lines = (line.strip(" -") for line in str(error).splitlines())
        unique_lines = dict.fromkeys(
            line for line in lines if line and not _UNION_DETAIL_PATTERN.match(line)
        )
        location = _find_error_location(parser, config, error)
        raise InputError(
            f"{location}{' '.join(unique_lines)} (see `motionfold fit --help`)"
        ) from None
    except ValueError as error:  # Such as an unsupported format of --print_config.
        raise InputError(" ".join(str(error).split())) from error


@suppress_lightning_noise()
def dump_config(parser: LightningArgumentParser, options: Namespace) -> str:
    """Return the `options` of `parser` as a recipe that starts from the beginning."""
    options = options.clone()
    for key in ("ckpt_path", "trainer.default_root_dir", "data.init_args.stage_dir"):
        options[key] = None
    del options["trust_classes"]
    header = f"# lightning.pytorch=={lightning.__version__}\n"
    return header + parser.dump(options, skip_unset=False)


@contextmanager
def convert_constructor_errors() -> Iterator[None]:
    """Raise `InputError` for an argument that a constructor rejects, even if it is wrapped."""
    try:
        yield
    except (ValueError, MisconfigurationException) as error:
        cause: BaseException = error
        while not isinstance(cause, InputError) and cause.__cause__:
            cause = cause.__cause__
        raise InputError(" ".join(str(cause).split())) from error


def _parse_sources_and_overrides(
    parser: LightningArgumentParser, config: ExperimentConfig
) -> Namespace:
    # Only parse_args applies values in order and accepts keys without "init_args".
    arguments = [f"--config={dump_yaml(source.parse_values())}" for source in config.sources]
    for key, value in config.overrides:
        arguments.append(f"--{key}={value}" if value or not key.endswith("help") else f"--{key}")
    return parser.parse_args(arguments)


def _find_error_location(
    parser: LightningArgumentParser, config: ExperimentConfig, error: ArgumentError
) -> str:
    """Return "PATH: " for the first source after which parsing fails with `error`, or else ""."""
    for source_count, source in enumerate(config.sources, start=1):
        try:
            _parse_sources_and_overrides(parser, ExperimentConfig(config.sources[:source_count]))
        except ArgumentError as partial_error:
            if str(partial_error) == str(error):
                return f"{source.path}: "
    return ""
