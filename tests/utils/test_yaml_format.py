"""The YAML reader and writer."""

import pytest
import yaml

from motionfold.errors import InputError
from motionfold.utils.yaml_format import dump_yaml, parse_stored_yaml
from motionfold_experiments.yaml_reader import parse_yaml

AMBIGUOUS_NAMES = ["010", "09", "1e3", "no", "2024-01-01", "1.10", "true", "0x1F", "1_0", "1:30"]


def build_alias_chain(first_value, level_count):
    lines = [f"a0: &a0 {first_value}"]
    for level in range(1, level_count):
        lines.append(f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]")
    return "\n".join(lines)


def test_scalars_are_decimal_numbers_constants_or_strings():
    values = parse_yaml("[-3, 1e-3, .5, -.inf, true, ~, 010, yes, 1:30, 2024-13-45, '1']", "file")
    expected = [-3, 0.001, 0.5, float("-inf"), True, None, "010", "yes", "1:30", "2024-13-45", "1"]
    assert repr(values) == repr(expected)


@pytest.mark.parametrize("key", ["test_subjects", "data.validation_subjects", "class_names"])
def test_names_keep_their_spelling(key):
    content = f"names: &names [{', '.join(AMBIGUOUS_NAMES)}]\n{key}: *names"
    assert parse_yaml(content, "file")[key] == AMBIGUOUS_NAMES


def test_written_document_has_same_meaning_in_both_versions():
    data = {"text": [*AMBIGUOUS_NAMES, "null", "0o7", "", "é\x85🙂"], "numbers": [1e-8, 1e20, 10]}
    assert parse_yaml(dump_yaml(data), "file") == data
    assert yaml.safe_load(dump_yaml(data)) == data


def test_document_that_pyyaml_wrote_keeps_its_meaning():
    betas = [0.9, 1e-8]
    data = {"text": [*AMBIGUOUS_NAMES, "1.5e3", "-.5", "0o7", "y"], "first": betas, "second": betas}
    assert parse_stored_yaml(yaml.safe_dump(data), "file") == data


def test_merge_keys_have_precedence_and_order_of_pyyaml():
    content = "a: &a {x: 1, y: 1}\nb: &b {z: 2, y: 2}\nc: {x: 3, <<: [*a, *b]}"
    assert repr(parse_yaml(content, "file")) == repr(yaml.safe_load(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("a: 1\nb: 2\na: 3", "line 3: the key 'a' duplicates line 1", id="duplicate"),
        pytest.param("a: [{1: x, '1': y}]", "the key '1' duplicates", id="quoted duplicate"),
        pytest.param("[" * 2000 + "]" * 2000, "32 levels", id="depth"),
        pytest.param(
            f"- &a {'[' * 20}{']' * 20}\n- {'[' * 20}*a{']' * 20}", "32 levels", id="alias depth"
        ),
        pytest.param("a: &a [*a]", "contains its own alias", id="recursive alias"),
        pytest.param("a: &a {<<: *a}", "contains its own alias", id="recursive merge"),
        pytest.param(build_alias_chain("x", 10), "20,000 keys and values", id="alias count"),
        pytest.param(build_alias_chain("x" * 5000, 3), "262,144 characters", id="alias size"),
        pytest.param("#" * 300_000, "262,144 characters", id="size"),
        pytest.param("a: !!python/name:len ''", "tag", id="tag"),
        pytest.param("[a]: 1", "a key must be a string", id="list key"),
        pytest.param("<<: 1", "must be a mapping", id="scalar merge"),
        pytest.param("a: 1\n---\nb: 2", "single document", id="two documents"),
        pytest.param(b"a: \xff", "not valid YAML", id="encoding"),
    ],
)
def test_invalid_document_is_rejected(content, message):
    with pytest.raises(InputError, match=f"^file.*{message}"):
        parse_yaml(content, "file")
    with pytest.raises(InputError, match=f"^file.*({message}|not a YAML mapping)"):
        parse_stored_yaml(content, "file")
