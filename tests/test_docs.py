"""The code examples, links and recipe paths in the documentation."""

import re

import pytest

from tests.helpers.commands import REPOSITORY

PAGE_PATHS = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


@pytest.mark.parametrize("page_name", ["point-models.md", "skeletons.md"])
def test_python_example_computes_backbone_gradients(page_name):
    text = (REPOSITORY / "docs" / page_name).read_text()
    (code,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    namespace = {}
    exec(code, namespace)
    assert all(parameter.grad is not None for parameter in namespace["backbone"].parameters())


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_references_only_existing_pages_and_recipes(page_path):
    text = page_path.read_text()
    link_paths = [page_path.parent / link for link in re.findall(r"\]\(([\w/.-]+\.md)", text)]
    recipe_paths = [REPOSITORY / name for name in re.findall(r"configs/[a-z0-9_/]+\.yaml", text)]
    assert [path for path in link_paths + recipe_paths if not path.exists()] == []
