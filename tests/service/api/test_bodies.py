import json

import pytest

from intently.api.bodies import parse
from intently.errors import InputError


@pytest.mark.parametrize("count", [10, 1_500])
def test_a_body_is_read_alike_at_any_size(count):
    item = {"NaN": "NaN to Infinity", "prices": [float(word) for word in ("nan", "inf", "-inf")]}
    text = json.dumps({"NaN Infinity": [item] * count})
    assert json.dumps(parse(bytearray(text.encode()))) == text
    with pytest.raises(InputError, match="Invalid JSON"):
        parse(bytearray(text.replace("[NaN", "[-NaN").encode()))
