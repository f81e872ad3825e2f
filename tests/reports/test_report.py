"""The output formats of a report."""

import json
import subprocess
import sys

import pytest
import yaml

from motionfold.errors import InputError
from motionfold.reports.report import load_report
from motionfold.runs.sweeps import SweepRecord, TableCell, TableSpec
from tests.helpers.commands import build_environment


def write_sweep(directory, correct_counts, planned_seed_count):
    """Write a sweep with one run for each of `correct_counts`, out of ten test videos."""
    directory.mkdir(parents=True)
    run_names = [f"fold0-seed{seed}" for seed in range(planned_seed_count)]
    SweepRecord(run_names, hyperparameters={}, data_version="version").write(directory)
    for seed, correct_count in enumerate(correct_counts):
        run_directory = directory / run_names[seed]
        run_directory.mkdir()
        config = {"seed_everything": seed, "data": {"init_args": {"fold": 0}}}
        metrics = {
            "partial": False,
            "data/folds": 1,
            "data/videos": 20,
            "test/videos": 10,
            "test/confusion": [[correct_count, 10 - correct_count], [0, 0]],
        }
        (run_directory / "config.yaml").write_text(yaml.safe_dump(config))
        (run_directory / "metrics.json").write_text(json.dumps(metrics))
        (run_directory / "starts.jsonl").touch()


@pytest.fixture
def table_directory(tmp_path):
    """Write a table whose names look like a number, a formula, markup and a template."""
    directory = tmp_path / "table"
    write_sweep(directory / "first", correct_counts=[5, 7], planned_seed_count=2)
    write_sweep(directory / "second", correct_counts=[6, 9], planned_seed_count=3)
    cells = [
        TableCell("1e3", "", "first", {"accuracy": 90.0}),
        TableCell("=<b>|", "", "second", {"accuracy": 92.5}, note="5% {{ x }}", baselines=["1e3"]),
    ]
    TableSpec(title="A & B", note="", metric_names=["accuracy"], cells=cells).write(directory)
    return directory


@pytest.fixture
def report(table_directory):
    return load_report([table_directory])


def test_csv_joins_scores_with_comparisons(report):
    assert report.render("csv").splitlines() == [
        "Table,Method,Data,Score,Mean,SD,Seeds,Of,Paper,Note,Runs,Baseline,Difference,Low,High,Pairs",
        "A & B,1e3,,accuracy,60.00,14.14,2,10 test videos,90.00,,complete,,,,,",
        "A & B,'=<b>|,,accuracy,75.00,21.21,2,10 test videos,92.50,5% {{ x }},1 missing,"
        "1e3,15.00,-48.53,78.53,2",
    ]


def test_text_aligns_columns_and_omits_empty_ones(report):
    assert report.render("text").splitlines()[:8] == [
        "A & B",
        "",
        "Method  Score      Mean     SD  Seeds  Of              Paper  Note  Runs",
        "1e3     accuracy  60.00  14.14      2  10 test videos  90.00        complete",
        "=<b>|   accuracy  75.00  21.21      2  10 test videos  92.50     1  1 missing",
        "",
        "Method  Baseline  Score     Difference     Low   High  Pairs  Paper",
        "=<b>|   1e3       accuracy       15.00  -48.53  78.53      2   2.50",
    ]


def test_markdown_escapes_text_and_does_not_parse_numbers(report):
    lines = [" ".join(line.split()) for line in report.render("markdown").splitlines()]
    assert lines[0] == r"## A \& B"
    assert r"| =\<b\>\| | 1e3 | accuracy | 15.00 | -48.53 | 78.53 | 2 | 2.50 |" in lines


def test_latex_escapes_title_cells_and_footnotes(report):
    lines = report.render("latex").splitlines()
    assert r"\caption{A \& B}" in lines
    assert r"\begin{tabular}{lllrrrrr}" in lines
    assert (
        r"=\textless{}b\textgreater{}\textbar{} & 1e3 & accuracy & 15.00 & -48.53 & 78.53 & 2 "
        r"& 2.50 \\"
    ) in lines
    assert lines[-2:] == [r"Note 1: 5\% \{\{ x \}\}\par", r"\end{table*}"]


def test_html_escapes_title_cells_and_footnotes(report):
    page = report.render("html")
    assert "<h2>A &amp; B</h2>" in page
    assert ">=&lt;b&gt;|</td>" in page
    assert "<p>Note 1: 5% {{ x }}</p>" in page
    assert "<b>" not in page


def test_json_uses_released_field_names(report, table_directory):
    record = json.loads(report.render("json"))
    assert record["not_counted"] == {
        str(table_directory / "second/fold0-seed0"): (
            f"repeats the seed and fold of {table_directory}/first/fold0-seed0"
        ),
        str(table_directory / "second/fold0-seed1"): (
            f"repeats the seed and fold of {table_directory}/first/fold0-seed1"
        ),
        str(table_directory / "second/fold0-seed2"): "missing",
    }
    (experiment,) = record["experiments"]
    assert " ".join(experiment) == "folder settings split folds seeds runs over_seeds"
    assert experiment["seeds"][0] == {
        "seed": 0,
        "folds": {"0": 0.5},
        "correct": 5,
        "videos": 10,
        "pooled": 0.5,
        "over_folds": {"mean": 0.5, "deviation": None},
        "macro_precision": 1.0,
        "macro_recall": 0.5,
        "shares": {"accuracy": 0.5, "macro_precision": 1.0, "macro_recall": 0.5},
        "counts": {"videos": 10},
    }


def test_write_rejects_output_directory_that_is_file(report, table_directory):
    with pytest.raises(InputError, match="Set `output_directory`"):
        report.write(table_directory / "table.json")


def test_report_command_imports_neither_torch_nor_matplotlib(table_directory):
    command = [sys.executable, "-X", "importtime", "-m", "motionfold_experiments", "report"]
    process = subprocess.run(
        [*command, str(table_directory)], capture_output=True, text=True, env=build_environment()
    )
    assert process.stdout.startswith("A & B\n")
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "motionfold.reports.tables" in modules
    assert not modules & {"torch", "matplotlib"}
