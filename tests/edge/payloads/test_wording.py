import pytest

from tests.support.core import Core
from tests.support.models import toy_model


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"a": 1}', "the message has no `b`"),
        (b'{"a": 1, "b": {}}', "`b` is an object, and should be a number or a list"),
        (b'{"a": [1], "b": [[2]]}', "`b[0]` is a list, and should be a number"),
        (b"[1, 2]", "the message is a list, and should be an object"),
        (b"pulse=71", "the message is not valid JSON"),
        (b'{"a": 1, "b', "the message is empty or cut short"),
        (b'{"a": 1, "b": 1e999}', "`b` is too large"),
    ],
)
def test_a_refusal_is_in_plain_words(payload, reason):
    assert Core(toy_model()).send(payload).reasons == [reason]
