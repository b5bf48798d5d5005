import re
from pathlib import Path

import pandas as pd
import pytest

import intently
from tests.support import walks


@pytest.mark.slow
def test_the_pages_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "notebooks.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["lists"].height == 3 * 300
    again = intently.Recommender("shop-home").recommend("visitor-1", k=3)
    assert again["item_id"].equals(names["lists"].filter(user_id="visitor-1")["item_id"])


def test_a_pandas_frame_with_other_names_and_no_home():
    frame = walks().to_pandas().rename(columns={"user_id": "who"})
    frame["timestamp"] = pd.to_datetime(frame["timestamp"], unit="s")
    with pytest.raises(intently.IntentlyError, match="no user_id column"):
        intently.train(frame)
    model = intently.train(frame, columns={"user_id": "who"}, settings={"fit.epochs": 15})
    assert model.recommend(history=["A1", "A2"], k=1).rows()[0][:2] == (1, "A3")
    assert model.recommend("nobody")["strategy"].to_list() == ["trending"] * 10
    assert model.recommend(pd.Series([9])[0]).height == 10
    with pytest.raises(intently.IntentlyError, match="column of ids"):
        model.recommend_all(frame)
    with pytest.raises(intently.IntentlyError, match="one type each"):
        intently.train(pd.DataFrame({"user_id": [1, "a"], "item_id": [1, 2]}))
    with pytest.raises(intently.IntentlyError, match="no item has the field colour"):
        model.recommend("u0", filter={"colour": "red"})
