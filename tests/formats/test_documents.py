import codecs
import copy
import gzip
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from phalanx.formats.files.documents import parse_document, parse_documents, read_document
from phalanx.formats.files.text import read_text
from phalanx.model.errors import InvalidInput
from phalanx.model.pods.quantities import parse_quantity

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

YAML = "# задача\nname: 訓練\n\nroles:\n  - {replicas: 2}  # two\n"
JSON = '{\n\t"name": "訓練",\n\t"roles": [{"replicas": 2}]\n}\n'
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


def error_of(data, source="f.yaml"):
    with pytest.raises(InvalidInput) as caught:
        parse_documents(data, source)
    return str(caught.value)


@pytest.mark.parametrize("save", SAVED)
@pytest.mark.parametrize(("name", "text"), [("job.yaml", YAML), ("job.json", JSON), ("job", JSON)])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, text, save):
    (tmp_path / name).write_bytes(SAVED[save](text))
    assert read_document(tmp_path / name) == {"name": "訓練", "roles": [{"replicas": 2}]}


@pytest.mark.parametrize(
    "text",
    ["no", "on", "Y", "010", "0x1f", "1_000", "1:30", "2024-01-02", "1E", "+1", ".inf", "1e999", "="],
)
def test_what_old_yaml_would_convert_stays_text(text):
    assert parse_document(f"{text}: {text}", "f") == {text: text}


@pytest.mark.parametrize("template", ["a: %s", '{"a": %s}'])
@pytest.mark.parametrize("text", ["1.10", "1e3", "6214e9", "1.0"])
def test_a_number_keeps_its_spelling(template, text):
    value = copy.deepcopy(parse_document(template % text, "f")["a"])
    assert (value, str(value)) == (float(text), text)


def test_quantities_stay_exact():
    found = parse_document("[1E, 1e3, 9007199254740993.0]", "f")
    assert [parse_quantity("memory", value, "") for value in found] == [10**18, 1000, 9007199254740993]


def test_quotes_and_the_str_tag_make_text():
    found = parse_document("[true, 'true', 1, \"1\", !!str 1, null, 'null']", "f")
    assert json.dumps(found) == '[true, "true", 1, "1", "1", null, "null"]'


def test_json_may_have_comments_outside_its_strings():
    text = '// "jobs\n{"url": "a://b#c/*", /* old,\n"x": 1, */ "q": "\\"//"} # end'
    assert parse_document(text, "f.json") == {"url": "a://b#c/*", "q": '"//'}
    assert "line 2: is not JSON" in error_of('{}\n/* {"a": 1}', "f.json")


def test_several_documents_come_without_the_empty_ones():
    assert parse_documents("---\na: 1\n---\n# none\n---\nb: 2\n", "f") == [{"a": 1}, {"b": 2}]
    assert parse_documents('{"a": 1}\n\n{"b": 2}\n', "f") == [{"a": 1}, {"b": 2}]
    assert parse_document("# nothing\n", "f") is None
    with pytest.raises(InvalidInput, match="has 2 documents"):
        parse_document("a: 1\n---\nb: 2", "f")


def test_an_alias_is_a_copy_and_own_keys_beat_merged_ones():
    found = parse_document("a: &a {x: [1], y: 1}\nb: &b {y: 2, z: 2}\nc: {z: 3, <<: [*a, *b]}", "f")
    assert found["c"] == {"x": [1], "y": 1, "z": 3}
    assert found["c"]["x"] is not found["a"]["x"]


@pytest.mark.parametrize(
    ("data", "source", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f.yaml", 'f.yaml, line 3: the key "a" is given twice'),
        ("1: a\n'1': b", "f.yaml", 'line 2: the key "1" is given twice'),
        ('{"a": 1}\n{"a": 1,\n"a": 2}', "f.json", 'f.json, line 3: the key "a" is given twice'),
        ('{"a": 1,\n"b": }', "f.json", "f.json, line 2: is not JSON"),
        ("a:\n\tb: 1", "f.yaml", "indent with spaces, not tabs"),
        ("a: [1,\n\nb: {", "f.yaml", "is not YAML"),
        ("a: 1\nb: \x07", "f.yaml", "line 2: has a control character"),
        ("a: !!python/object/apply:os.getcwd []", "f.yaml", "line 1: has a tag"),
        ("a: &a [*a]", "f.yaml", "alias with no anchor"),
        ("a: {{ name }}", "f.yaml", "has a key that is not text"),
        ("<<: 1", "f.yaml", "takes a mapping"),
        ("[" * 100_000, "f.json", "nested more than"),
        ("[" * 200 + "]" * 200, "f.json", "nested more than"),
        ("- " * 1000 + "a", "f.yaml", "nested more than"),
        ("a: &a " + "[" * 99 + "]" * 99 + "\nb: " + "[" * 99 + "*a" + "]" * 99, "f.yaml", "nested more than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_error_names_the_place_and_the_cause(data, source, message):
    assert message in error_of(data, source)


def test_aliases_cannot_blow_up():
    levels = [f"l{i + 1}: &l{i + 1} [{', '.join([f'*l{i}'] * 9)}]" for i in range(12)]
    assert "aliases expand to more than" in error_of("\n".join([f"l0: &l0 {'x' * 6400}", *levels]))


@pytest.mark.parametrize("value", ["*hunter2", "!hunter2", "'hunter2", "@hunter2", "hunter2: x"])
def test_an_error_never_quotes_a_value(value):
    assert "hunter2" not in error_of(f"password: {value}\nuser: me")


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"gone\.yaml: cannot be read: No such file"):
        read_document(tmp_path / "gone.yaml")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"a: 1")[:-9])
    with pytest.raises(InvalidInput, match="damaged or cut short"):
        read_document(tmp_path / "cut.gz")


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)


@quick
@given(values)
def test_what_other_programs_write_is_read_back(value):
    assert parse_document(json.dumps([value]), "f.json") == [value]
    quoted = yaml.safe_dump([_as_text(value)], default_style='"')
    assert parse_document(quoted, "f.yaml") == [_as_text(value)]


def _as_text(value):
    if isinstance(value, dict):
        return {key: _as_text(item) for key, item in value.items()}
    return [_as_text(item) for item in value] if isinstance(value, list) else str(value)


PIECES = [
    *"[]{},:-?|>'\"#%\n\t \\!",
    ": ",
    "- ",
    "a",
    "1.5",
    "&a ",
    "*a",
    "<<: ",
    "---\n",
    "\0",
    "é",
    "!%ff ",
]


@quick
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.binary(max_size=20))
def test_any_input_gives_plain_values_or_an_error_that_names_the_file(data):
    try:
        documents = parse_documents(data, "f")
    except InvalidInput as error:
        assert error.field.startswith("f") and error.cause
    else:
        assert json.loads(json.dumps(documents, allow_nan=False)) == documents


def test_an_empty_file_is_read_with_no_warning(tmp_path, caplog):
    (path := tmp_path / "empty.yaml").touch()

    assert (read_text(path), caplog.messages) == ("", [])
