"""Several ranks compute the same results as a single process."""

import numpy as np
import pytest
import torch

from motionfold.datasets.synthetic.depth import write_hoi4d
from tests.helpers.commands import TINY_CLIPS, TINY_PSTNET, read_metrics, read_weights
from tests.helpers.distributed import PLAIN_TRAINER_COMMAND, run_command, run_on_ranks
from tests.helpers.msr_files import make_depth_video, write_dataset, write_video
from tests.helpers.skeleton_files import write_florence
from tests.helpers.tasks import TASK_NAMES

# SGD, because Adam would amplify the rounding errors in gradients that are zero.
FIT_ARGUMENTS = [
    "--model.optimizer=torch.optim.SGD",
    "--model.optimizer.lr=0.02",
    "--trainer.max_epochs=1",
    "--trainer.precision=64",
    "--trainer.callbacks=tests.helpers.distributed.GradientRecorder",
]
TWENTY_CLIPS = ["--data.clips_per_video=5", "--data.validation_subjects=[1]"]
# The flags of each run on MSR, by world size.
MSR_FLAGS = {
    2: {
        "pstnet": TINY_PSTNET,
        "checkpointed": [*TINY_PSTNET, "--model.activation_checkpointing=true"],
        "pstnet_pp": [
            "--config=configs/msr/pstnet_pp_motionpde.yaml",
            *TINY_CLIPS,
            "--model.backbone.mid_channels=[4,4,4,4,4,4]",
            "--model.backbone.out_channels=[8,8,8,8,8,8]",
        ],
        "pointlstm": [
            "--config=configs/msr/pointlstm_motionpde.yaml",
            *TINY_CLIPS,
            "--model.backbone.channels=[4,4,4,4,8]",
        ],
        "custom_backbone": [
            "--config=configs/msr/pstnet_motionpde.yaml",
            *TINY_CLIPS,
            "--model.backbone=tests.helpers.distributed.TorchBatchNormBackbone",
        ],
        "pretraining": ["--config=configs/msr/compact_pretrain.yaml", *TINY_CLIPS],
    },
    3: {
        # The ranks get 1, 1 and 0 clips of the last batch.
        "empty_rank": [*TINY_PSTNET, *TWENTY_CLIPS, "--data.batch_size=9"],
        # The ranks get 2, 2 and 1 clips of the last batch.
        "uneven": [*TINY_PSTNET, *TWENTY_CLIPS, "--data.batch_size=15"],
    },
}
MSR_CASES = [(world_size, name) for world_size, runs in MSR_FLAGS.items() for name in runs]


def create_fit_commands(directory, tiny_msr):
    """Write the datasets to `directory`, and return each run's arguments by world size and name."""
    uneven_root = write_dataset(directory / "msr")
    # This makes 19 clips, so two ranks get 2 and 1 clips of the last batch.
    write_video(uneven_root, "a03_s01_e01", make_depth_video(4))
    msr_roots = {2: uneven_root, 3: tiny_msr}
    commands = {
        world_size: {
            name: ["fit", *flags, *FIT_ARGUMENTS, f"--data.root={msr_roots[world_size]}"]
            for name, flags in runs.items()
        }
        for world_size, runs in MSR_FLAGS.items()
    }
    commands[2]["stages"] = [
        "fit",
        "--config=configs/florence/f_dmtnet.yaml",
        *FIT_ARGUMENTS,
        f"--data.root={write_florence(directory / 'florence')}",
        "--data.frames=3",
        "--data.batch_size=4",
        "--data.clips_per_video=1",
        "--data.validation_subjects=[2]",
        "--trainer.max_epochs=2",
    ]
    hoi4d_root = directory / "hoi4d"
    hoi4d_root.mkdir()
    write_hoi4d(hoi4d_root, num_subjects=2, num_repetitions=1, num_frames=6, num_points=64)
    commands[3]["segmentation"] = [
        "fit",
        "--config=configs/hoi4d/compact.yaml",
        *FIT_ARGUMENTS,
        f"--data.root={hoi4d_root}",
        "--data.points=64",
        "--data.held_out=2",
        "--data.batch_size=3",
    ]
    commands[2]["plain_trainer"] = [PLAIN_TRAINER_COMMAND]
    return commands


@pytest.fixture(scope="module")
def runs_directory(tiny_msr, tmp_path_factory):
    """A directory with the output of each command in WORLD_SIZE/NAME, for 1, 2 and 3 ranks."""
    directory = tmp_path_factory.mktemp("ranks")
    fit_commands = create_fit_commands(directory, tiny_msr)
    checkpoint_flag = f"--ckpt_path={directory}/1/pstnet/checkpoints/last.ckpt"
    trust_flag = "--trust_classes=tests.helpers.distributed.GradientRecorder"
    evaluation_commands = {
        # The last batch has 1 of the 13 test clips, so the other ranks get none.
        "test": ["test", checkpoint_flag, trust_flag, "--data.batch_size=12", "--data.frames=3"],
        "predict": ["predict", checkpoint_flag, trust_flag, "--data.batch_size=9"],
    }
    for name, arguments in (fit_commands[2] | fit_commands[3] | evaluation_commands).items():
        run_command(arguments, 1, directory / "1" / name)
    for world_size, commands in fit_commands.items():
        commands_by_directory = {
            directory / str(world_size) / name: arguments
            for name, arguments in (commands | evaluation_commands).items()
        }
        run_on_ranks(world_size, commands_by_directory)
    return directory


def read_scalar_metrics(run_directory):
    return {key: value for key, value in read_metrics(run_directory).items() if np.isscalar(value)}


@pytest.mark.parametrize(("world_size", "name"), [*MSR_CASES, (2, "stages"), (3, "segmentation")])
def test_distributed_fit_matches_single_process(runs_directory, world_size, name):
    actual_run = runs_directory / str(world_size) / name
    expected_run = runs_directory / "1" / name
    actual_gradients = torch.load(actual_run / "gradients.pt")
    expected_gradients = torch.load(expected_run / "gradients.pt")
    assert len(actual_gradients) > 1
    torch.testing.assert_close(actual_gradients, expected_gradients, atol=1e-9, rtol=0)
    torch.testing.assert_close(
        read_weights(actual_run), read_weights(expected_run), atol=1e-9, rtol=0
    )
    assert read_scalar_metrics(actual_run) == pytest.approx(read_scalar_metrics(expected_run))


def test_stages_freeze_branches_on_two_ranks(runs_directory):
    step_gradients = torch.load(runs_directory / "2/stages/gradients.pt")
    trained_branches = [
        {name.split(".")[1] for name in gradients if name.startswith("backbone")}
        for gradients in step_gradients
    ]
    assert trained_branches[0] == {"gru"}
    assert trained_branches[len(trained_branches) // 2] == {"spd"}
    assert trained_branches[-1] == {"gru", "spd"}


@pytest.mark.parametrize("world_size", [2, 3])
def test_distributed_evaluation_counts_each_clip_once(runs_directory, world_size):
    actual_directory = runs_directory / str(world_size)
    expected_directory = runs_directory / "1"
    metrics = read_metrics(actual_directory / "test")
    assert metrics == read_metrics(expected_directory / "test")
    assert (metrics["test/videos"], metrics["test/clips"]) == (4, 13)
    actual_predictions = (actual_directory / "predict/predictions.csv").read_text()
    assert actual_predictions == (expected_directory / "predict/predictions.csv").read_text()


@pytest.mark.parametrize("task_name", TASK_NAMES)
def test_plain_trainer_on_two_ranks_matches_single_process(runs_directory, task_name):
    actual_metrics = read_metrics(runs_directory / "2/plain_trainer")[task_name]
    expected_metrics = read_metrics(runs_directory / "1/plain_trainer")[task_name]
    assert actual_metrics == pytest.approx(expected_metrics, rel=1e-5)
