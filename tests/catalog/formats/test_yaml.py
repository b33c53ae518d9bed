import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from catalog.formats import yamltext
from foundation.problems import Invalid

_PIECES = ["word", "a" * 37, "b" * 130, " ", "  ", "\n", "\n\n", "\t", ": ", "'", '"', "\\", "#", "\x1b", "é"]
texts = st.lists(st.sampled_from(_PIECES), max_size=40).map("".join)


@given(st.lists(texts, min_size=1, max_size=5))
def test_a_bundle_that_is_written_in_parts_is_the_same_text(values):
    tools = [{"name": "a", "text": text} for text in values * 20]
    sections = {"format": 1, "tenant": {"name": values[0]}, "tools": tools, "groups": ["a"], "runbooks": tools[:1]}
    assert yamltext.dump_sections(sections) == yamltext.dump(sections)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("start", ["", "\x1b", "a: ", "\t"])
def test_two_spaces_stay_two_wherever_a_line_is_folded(start, fast):
    value = {"texts": [{"text": f"{start}{'word ' * 18}{'x' * n}.  Another sentence."} for n in range(40)]}
    assert yamltext.load(yamltext.dump(value), fast=fast) == value


@given(texts)
@example("\t\nA block that opens with a tab")
@example("\x1b" * 70 + "word word")
def test_text_is_read_as_it_was_written(text):
    value = {"tools": [{"text": text, "list": [text]}]}
    assert yamltext.load(yamltext.dump(value)) == yamltext.load(yamltext.dump(value), fast=True) == value


@pytest.mark.parametrize(
    "source",
    [
        "a: [1, '1', 1.5, 0x1f, 0o7, 1_000, true, 'true', yes, ~, null, 2024-01-01, é]\nb:\nc: {}",
        "200: {true: a, null: b}\ntext: |\n  1\nfolded: >-\n  2\n",
        "a: &x {b: 1}\nc: *x\nd: {<<: *x, e: 2}",
        "a: {<<: {b: 1}}",
        "a: !!str 1\nb: !!float 1",
        "? [a]\n: 1",
        "just text",
        "",
    ],
)
def test_a_large_file_means_what_a_small_one_does(source):
    assert repr(yamltext.load(source, fast=True)) == repr(yamltext.load(source))


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("a: 1\nb: 2\na: 3", "duplicate key"),
        ("a: 1\n---\nb: 2", "another document"),
        ("a: .inf", "not text, a number"),
        ("a: !!python/name:os.system", "constructor"),
        ("a: 1\nb: 0.12345678901234567890123", "line 2.*more digits"),
        ("a: &x 1\nb: *x\nc: " + "[" * 100 + "]" * 100, "nested too deeply"),
    ],
)
def test_a_large_file_is_refused_for_the_same_faults(source, fault):
    with pytest.raises(Invalid, match=fault):
        yamltext.load(source, fast=True, exact=True)
