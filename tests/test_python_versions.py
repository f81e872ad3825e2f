"""The source tree must also run on GPU hosts, which have an older Python."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GPU_HOST_PYTHON_VERSION = (3, 12)


def parse_with_gpu_host_grammar(source, filename="<source>"):
    return ast.parse(source, filename, feature_version=GPU_HOST_PYTHON_VERSION)


def test_source_parses_with_gpu_host_grammar():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = [*config["tool"]["mypy"]["files"], "tests"]
    source_paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    assert source_paths
    for path in source_paths:
        parse_with_gpu_host_grammar(path.read_bytes(), str(path))


def test_gpu_host_grammar_rejects_newer_syntax():
    with pytest.raises(SyntaxError):
        parse_with_gpu_host_grammar("try:\n    pass\nexcept KeyError, ValueError:\n    pass\n")
