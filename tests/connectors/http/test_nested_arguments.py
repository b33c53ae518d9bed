import json

import pytest

from connectors.http.mapping import BodyValue, HttpMapping
from foundation.problems import Refused

pytestmark = pytest.mark.once


def mapping(places, **more):
    parameters = {name: {"in": "body", "at": at} for name, at in places.items()}
    return HttpMapping.model_validate({"method": "PATCH", "path": "/", "parameters": parameters} | more)


def test_each_argument_goes_to_its_place_and_none_replaces_a_deeper_one():
    http = mapping({"count": "/spec/pod/count", "pod": "/spec/pod", "note": "/meta/a~1b"})
    arguments = {"count": 3, "pod": {"count": 0, "image": "v1"}, "note": "x", "spec": {"pod": 1, "paused": True}}
    assert json.loads(http.build(arguments, BodyValue(["meta", "version"], "7")).body) == {
        "spec": {"pod": {"count": 3, "image": "v1"}, "paused": True},
        "meta": {"a/b": "x", "version": "7"},
    }
    with pytest.raises(Refused, match="count: the other arguments leave no place"):
        http.build({"count": 3, "pod": "text"})


@pytest.mark.parametrize(
    ("places", "more", "words"),
    [
        ({"a": "/top"}, {}, "nested place"),
        ({"a": "spec/a"}, {}, "pattern"),
        ({"a": "/spec/a"}, {"body": "form"}, "needs a JSON body"),
        ({"a": "/spec/a", "b": "/spec/a"}, {}, "two arguments"),
    ],
)
def test_a_place_that_cannot_be_sent_is_refused_on_save(places, more, words):
    with pytest.raises(ValueError, match=words):
        mapping(places, **more)
