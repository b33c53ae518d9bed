import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from catalog.formats import yamltext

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
