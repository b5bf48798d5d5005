import pytest

from intently.config.settings import Settings
from intently.errors import InputError


@pytest.mark.parametrize("line", ["0 0 3 * * *", "0 0 3 * * * 2030", "0\t0 3 * * 1", "0 3 * *"])
def test_cron_line_without_five_fields_is_refused(line: str) -> None:
    with pytest.raises(InputError, match=r"0 3 \* \* \*"):
        Settings.load(retrain=line)


@pytest.mark.parametrize("rule", ["0 3 * * *", " */15  2-4 * * mon ", "@daily", "@hourly", 5000])
def test_five_fields_an_alias_or_a_count_is_a_schedule(rule: str | int) -> None:
    assert Settings.load(retrain=rule).retrain == rule
