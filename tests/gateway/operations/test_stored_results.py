"""A result is stored once, and a host gets from it what it would have got from the reply."""

import json

import pytest

from connectors.base import Outcome, Reply, text_block
from foundation.keys import storage_cipher
from gateway.models import Operation, Status
from gateway.operations.results import OperationView, answer_for, as_stored

FIELD = Operation._meta.get_field("result")


def answer_from(column):
    result = FIELD.from_db_value(column)
    return answer_for(OperationView(Operation(status=Status.SUCCEEDED, is_write=True, result=result)))


def column_for(text, data):
    return FIELD.get_prep_value(as_stored(Reply(Outcome.SUCCEEDED, content=[text_block(text)], data=data)))


@pytest.mark.parametrize(("rows", "is_structured"), [(300, True), (30_000, False)])
def test_it_takes_less_than_twice_the_size_of_the_reply(rows, is_structured):
    data = {"rows": [{"number": number, "name": "李明の注文 🚀"} for number in range(rows)]}
    column = column_for(text := json.dumps(data, ensure_ascii=False), data)
    assert len(column) < 2 * len(text.encode())
    assert answer_from(column).get("structuredContent") == (data if is_structured else None)


@pytest.mark.parametrize("data", [{"ok": 1, "pad": "x" * 2000}, {"other": "\ud800"}])
def test_data_that_differs_from_the_text_is_kept(data):
    answer = answer_from(column_for(json.dumps({"ok": True, "pad": "x" * 2000}), data))
    assert json.dumps(answer["structuredContent"]) == json.dumps(data)


def test_what_the_first_release_stored_still_opens():
    stored = {"content": [text_block('{"name": "Zoë"}')], "data": {"name": "Zoë"}}
    column = storage_cipher().encrypt(json.dumps(stored).encode()).decode()
    assert answer_from(column)["structuredContent"] == {"name": "Zoë"}
