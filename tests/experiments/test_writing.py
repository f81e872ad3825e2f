"""Commands replace only their own files, change nothing if rejected, and fail with one line."""

import errno
import fcntl
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lightning import Callback
from lightning.fabric.loggers.csv_logs import _ExperimentWriter
from matplotlib.figure import Figure

from lightning_modules.metrics.classification import VideoPredictions
from motionfold.errors import InputError
from motionfold.utils import locks
from motionfold.utils.outputs import BACKUP_DIRECTORY_NAME, CHECKSUMS_FILENAME
from motionfold_experiments import evaluate_run, export_run, generation, load_config
from motionfold_experiments.cli.main import main
from motionfold_experiments.experiment_runner import ExperimentRunner
from tests.helpers.commands import (
    COMMAND,
    build_environment,
    get_cli_error,
    read_metrics,
    read_starts,
)
from tests.helpers.custom_files import write_custom_dataset
from tests.helpers.skeleton_runs import TINY_GRU, read_tree

pytestmark = pytest.mark.usefixtures("empty_working_directory")
OUTPUT_COMMANDS = {
    "report.tex": ["report", "run", "--output=output"],
    "confusion.csv": ["study", "confusion", "run", "--output=output"],
}


class Hooks(Callback):
    """Has the hooks that a test patches in."""


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    return write_custom_dataset(tmp_path_factory.mktemp("data"), "csv")


@pytest.fixture(scope="module")
def run_fit(data_root):
    def run_fit_command(*flags, run_directory="run"):
        arguments = [f"--data.root={data_root}", f"--trainer.default_root_dir={run_directory}"]
        main(["fit", *TINY_GRU, *arguments, *flags])

    return run_fit_command


@pytest.fixture(scope="module")
def shared_run(run_fit, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("shared") / "run"
    run_fit(run_directory=run_directory)
    return run_directory


@pytest.fixture
def finished_run(shared_run):
    return Path(shutil.copytree(shared_run, "run"))


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("The user's work.\n")


def assert_rejected_without_changes(expected_message, function, *args):
    expected_tree = read_tree(".")
    assert expected_message in get_cli_error(function, *args)
    assert read_tree(".") == expected_tree


def raise_disk_full(*args, **kwargs):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("filename", OUTPUT_COMMANDS)
def test_command_replaces_only_its_unedited_files(finished_run, filename):
    arguments = OUTPUT_COMMANDS[filename]
    path = Path("output", filename)
    write_user_file(path)
    assert_rejected_without_changes(f"{path} would be replaced", main, arguments)
    notes_path = path.rename("output/notes.txt")
    main(arguments)
    inode = path.stat().st_ino
    main(arguments)
    assert path.stat().st_ino != inode
    assert notes_path.read_text() == "The user's work.\n"
    path.write_bytes(path.read_bytes() + b"% An edit.\n")
    assert_rejected_without_changes(f"{path} would be replaced", main, arguments)


@pytest.mark.parametrize("filename", OUTPUT_COMMANDS)
def test_command_replaces_output_without_checksums_unless_edited(finished_run, filename):
    arguments = OUTPUT_COMMANDS[filename]
    path = Path("output", filename)
    main(arguments)
    expected_content = path.read_bytes()
    Path("output", CHECKSUMS_FILENAME).unlink()
    path.write_bytes(expected_content + b"Another score.\n")
    output_time = min(output_path.stat().st_mtime for output_path in path.parent.iterdir())
    os.utime(path, (output_time + 3600, output_time + 3600))
    assert_rejected_without_changes("would be replaced", main, arguments)
    os.utime(path, (output_time, output_time))
    main(arguments)
    assert path.read_bytes() == expected_content
    assert Path("output", BACKUP_DIRECTORY_NAME, filename).read_bytes().endswith(b"score.\n")


def test_inspect_keeps_animation_of_user(data_root):
    write_user_file(Path("output/clips.gif"))
    arguments = ["inspect", *TINY_GRU, f"--data.root={data_root}", "--data.frames=3"]
    assert_rejected_without_changes("would be replaced", main, [*arguments, "--output=output"])


def test_rejected_study_creates_no_directory(finished_run):
    arguments = ["study", "response", "run", "--output=new/output"]
    assert_rejected_without_changes("requires a point cloud model", main, arguments)


@pytest.mark.parametrize("filename", ["predictions.csv", "figures/confusion.png"])
def test_evaluation_keeps_file_of_user(shared_run, filename):
    write_user_file(Path("output", filename))
    arguments = ["test", f"--ckpt_path={shared_run}", "--trainer.default_root_dir=output"]
    assert_rejected_without_changes(f"output/{filename}. Choose another", main, arguments)


def test_resume_keeps_config_of_user_beside_copied_checkpoint(shared_run):
    shutil.copytree(shared_run / "checkpoints", "project/checkpoints")
    write_user_file(Path("project/config.yaml"))
    arguments = ["fit", "--ckpt_path=project/checkpoints/last.ckpt"]
    assert_rejected_without_changes("would overwrite", main, arguments)


@pytest.mark.parametrize("command", ["fit", "test"])
def test_run_that_finishes_between_check_and_lock_is_kept(
    run_fit, shared_run, monkeypatch, command
):
    build_trainer = ExperimentRunner._build_trainer

    def finish_other_run(runner):
        shutil.copytree(shared_run, "run")
        return build_trainer(runner)

    monkeypatch.setattr(ExperimentRunner, "_build_trainer", finish_other_run)
    if command == "fit":
        error = get_cli_error(run_fit, "--seed_everything=1")
    else:
        arguments = ["test", f"--ckpt_path={shared_run}", "--trainer.default_root_dir=run"]
        error = get_cli_error(main, arguments)
    assert "Another process wrote to" in error
    assert read_tree("run") == read_tree(shared_run)


@pytest.mark.parametrize("has_flock", [True, False], ids=["node-local flock", "no flock"])
def test_fit_rejects_directory_that_other_node_has_locked(run_fit, monkeypatch, has_flock):
    def call_flock(file_descriptor, operation):
        if not has_flock:
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    def lock_until_released():
        with locks.lock_directory(Path("run")):
            locked_event.set()
            release_event.wait()

    monkeypatch.setattr(fcntl, "flock", call_flock)
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.02)
    locked_event = threading.Event()
    release_event = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lock_until_released)
        try:
            assert locked_event.wait(60)
            assert_rejected_without_changes("Another process has locked", run_fit)
        finally:
            release_event.set()


def test_run_that_lost_its_lock_saves_nothing(run_fit, monkeypatch):
    monkeypatch.setattr(Hooks, "on_train_batch_end", lambda *_: Path("run/.lease").unlink(True))
    assert "lost the lock" in get_cli_error(run_fit, f"--trainer.callbacks={__name__}.Hooks")
    assert not list(Path("run").rglob("*.ckpt"))
    assert not Path("run/metrics.json").exists()


@pytest.mark.parametrize("hook", ["on_load_checkpoint", "on_fit_start", "configure_optimizers"])
def test_extension_rejected_by_trainer_changes_nothing(finished_run, run_fit, monkeypatch, hook):
    def reject_run(*args):
        raise InputError("Rejected.")

    monkeypatch.setattr(f"lightning_modules.task.Task.{hook}", reject_run)
    assert_rejected_without_changes("Rejected.", run_fit, "--trainer.max_epochs=2")


def test_accepted_extension_keeps_earlier_metrics(finished_run, run_fit):
    expected_content = Path("run/metrics.json").read_bytes()
    run_fit("--trainer.max_epochs=2")
    assert Path("run/earlier_metrics.json").read_bytes() == expected_content
    assert read_metrics("run")["epochs"] == len(read_starts("run")) == 2


@pytest.mark.parametrize(
    ("owner", "method_name"),
    [(VideoPredictions, "write_file"), (Figure, "savefig"), (_ExperimentWriter, "save")],
    ids=["predictions", "figures", "curves"],
)
def test_full_disk_gives_one_line_and_rerun_succeeds(
    run_fit, shared_run, monkeypatch, owner, method_name
):
    with monkeypatch.context() as patch:
        patch.setattr(owner, method_name, raise_disk_full)
        error = get_cli_error(run_fit)
    assert f"Cannot write to {Path('run').resolve()} (No space left on device)" in error
    assert not Path("run/predictions.csv").exists()
    run_fit()
    assert read_metrics("run") == read_metrics(shared_run)


def test_failed_write_raises_input_error_in_python(shared_run):
    config = load_config(overrides={"trainer.default_root_dir": "output"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        save_figure = Figure.savefig

        def save_with_size_limit(*args, **kwargs):
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            try:
                save_figure(*args, **kwargs)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)

        patch.setattr(Figure, "savefig", save_with_size_limit)
        with pytest.raises(InputError, match=r"output \(File too large\)"):
            evaluate_run(shared_run, config)
    assert sorted(path.name for path in Path("output").iterdir()) == ["config.yaml", "starts.jsonl"]


def test_failed_read_during_run_names_its_file(run_fit, monkeypatch):
    monkeypatch.setattr(Hooks, "on_fit_start", lambda *_: Path("absent.txt").read_text())
    error = get_cli_error(run_fit, f"--trainer.callbacks={__name__}.Hooks")
    assert "Cannot access absent.txt (No such file" in error


def test_failed_study_keeps_earlier_output(finished_run, monkeypatch):
    arguments = OUTPUT_COMMANDS["confusion.csv"]
    main(arguments)
    monkeypatch.setattr(Figure, "savefig", raise_disk_full)
    assert_rejected_without_changes("No space left", main, [*arguments, "--names", "renamed"])


def test_failed_generation_leaves_no_partial_dataset(monkeypatch):
    writers = [*generation.WRITERS["florence"], raise_disk_full]
    monkeypatch.setitem(generation.WRITERS, "florence", writers)
    assert_rejected_without_changes("No space left", main, ["generate", "florence", "new/data"])


def test_killed_loader_worker_gives_one_line(run_fit, monkeypatch):
    def kill_workers(callback, trainer, *args):
        for process in multiprocessing.active_children():
            process.kill()
            process.join()

    monkeypatch.setattr(Hooks, "on_train_batch_end", kill_workers)
    flags = ["--data.workers=1", "--data.batch_size=2", "--trainer.max_epochs=3"]
    error = get_cli_error(run_fit, *flags, f"--trainer.callbacks={__name__}.Hooks")
    assert "DataLoader worker (pid" in error
    assert "--data.workers" in error


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_latin1_names_are_escaped_in_outputs(data_root, capsys):
    name = os.fsdecode("café".encode("latin-1"))
    class_names = {"clap": name, "wave": "$wave_$"}  # The latter is invalid as matplotlib's math.
    for label, class_name in class_names.items():
        for path in (data_root / label).iterdir():
            copy_path = Path("data", class_name, f"{path.stem}-{name}.csv")
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy_path)
    flags = ["--data.root=data", "--data.subject_pattern=([a-z]+)-caf"]
    main(["fit", *TINY_GRU, *flags, f"--trainer.default_root_dir={name}"])
    assert r"ann-caf\xe9" in Path(name, "predictions.csv").read_text()
    main(["study", "confusion", name])
    assert r"caf\xe9,caf\xe9," in Path(name, "studies/confusion/confusion.csv").read_text()
    main(["report", name, "--output=report"])
    assert r"caf\xe9" in Path("report/report.csv").read_text()


@pytest.mark.parametrize("command", ["classify", "report"])
def test_closed_pipe_exits_without_message(shared_run, data_root, command):
    if command == "classify":
        export_run(shared_run, "export")
        arguments = ["export", data_root / "clap/ann.csv"]
    else:
        arguments = [shared_run]
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as pipe:
        process = subprocess.run(
            [*COMMAND, command, *arguments],
            stdout=pipe,
            stderr=subprocess.PIPE,
            env=build_environment(),
        )
    assert (process.returncode, process.stderr) == (141, b"")


def test_broken_pipe_other_than_stdout_is_reported(shared_run, monkeypatch):
    def break_pipe(*args):
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    monkeypatch.setattr("motionfold.reports.report.find_runs", break_pipe)
    assert "Broken pipe" in get_cli_error(main, ["report", str(shared_run)])
