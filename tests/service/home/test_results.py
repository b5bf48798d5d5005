from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from intently.errors import MissingError


def test_lists_stay_readable_while_erasures_rewrite_them(empty_home):
    results, users = empty_home.results, [f"u{number}" for number in range(40)]
    empty_home.path.mkdir()
    results.write("job", pl.DataFrame({"user_id": users}))
    heights = []
    with ThreadPoolExecutor(1) as pool:
        erasing = pool.submit(lambda: [results.erase([user]) for user in users[1:]])
        while not erasing.done():
            heights.append(pl.read_parquet(results.read("job")).height)
    assert len(set(heights)) > 1
    assert heights == sorted(heights, reverse=True)
    assert pl.read_parquet(results.read("job"))["user_id"].to_list() == ["u0"]
    with pytest.raises(MissingError):
        results.read("another")
