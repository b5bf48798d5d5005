import numpy as np
import pandas as pd

from intently.client.encoding import as_json, as_query, batches, identified


def test_sets_and_arrays_are_repeated_in_a_query():
    query = as_query({"exclude": {"a"}, "fields": np.array(["x", "y"]), "user_id": "me"})
    assert query == {"exclude": ["a"], "fields": ["x", "y"], "user_id": "me"}


def test_what_pandas_has_for_missing_is_null():
    event = identified({"timestamp": pd.NaT, "value": pd.NA})
    assert len(event.pop("event_id")) == 32
    assert as_json(event) == b'{"timestamp":null,"value":null}'


def test_an_order_is_not_split_between_batches_unless_it_is_too_long():
    sizes = [3, 3, 1, 7, 2]
    rows = [{"order_id": number} for number, size in enumerate(sizes) for _ in range(size)]
    assert list(map(len, batches(rows, 5, 1_000))) == [3, 4, 5, 4]
