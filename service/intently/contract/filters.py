"""The filter language, from JSON to conditions that can be compared and cached."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any, Final, NamedTuple

from intently.contract.items import GROUP, Scalar, as_number, as_text
from intently.contract.settings import within_limit

RANGES: Final = ("gt", "gte", "lt", "lte")


class Test(NamedTuple):
    field: str
    operator: str
    """`in`, `not_in`, or one of RANGES."""
    operand: frozenset[str] | float


class AnyOf(NamedTuple):
    choices: tuple["Filter", ...]


Filter = tuple[Test | AnyOf, ...]
"""All of its conditions must hold."""


def parse_filter(given: Any) -> Filter:
    return _conditions(given, 1, count(1))


def tests(conditions: Filter) -> Iterator[Test]:
    for condition in conditions:
        if isinstance(condition, Test):
            yield condition
        else:
            for choice in condition.choices:
                yield from tests(choice)


def key(field: str, value: Scalar) -> str:
    """Equal for values that a filter takes as equal. Ids are opaque."""
    if field in {"item_id", GROUP}:
        return str(value)
    return as_text(as_number(value) if isinstance(value, str) else value)


def magnitude(value: Scalar) -> float:
    """A number, or an ISO 8601 date as seconds since 1970; else NaN."""
    with suppress(ValueError, OverflowError):
        return math.nan if isinstance(value, bool) else float(value)
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return math.nan


def _conditions(given: Any, depth: int, parts: Iterator[int]) -> Filter:
    within_limit(depth, "max_filter_depth")
    if not isinstance(given, dict):
        raise ValueError('must be a JSON object, such as {"price": {"lte": 50}}')
    if not given:
        within_limit(next(parts), "max_filter_tests")
    conditions: list[Test | AnyOf] = []
    for field, wanted in given.items():
        within_limit(next(parts), "max_filter_tests")
        if field == "any":
            if not isinstance(wanted, list) or not wanted:
                raise ValueError("any takes an array of one or more filters")
            conditions.append(AnyOf(tuple(_conditions(each, depth + 1, parts) for each in wanted)))
        elif isinstance(wanted, dict) and wanted:
            conditions += (_test(field, *each) for each in wanted.items())
        else:
            conditions.append(_test(field, "in", [wanted]))
    return tuple(conditions)


def _test(field: str, operator: str, operand: Any) -> Test:
    if operator in RANGES:
        if not isinstance(operand, str | int | float) or math.isnan(bound := magnitude(operand)):
            raise ValueError(f"{field}: {operator} takes a number or an ISO 8601 date")
        return Test(field, operator, bound)
    if operator not in {"in", "not_in"}:
        raise ValueError(f"{field}: {operator[:40]} is none of in, not_in, {', '.join(RANGES)}")
    if not isinstance(operand, list) or not all(isinstance(v, str | int | float) for v in operand):
        raise ValueError(
            f'{field}: give text, a number, true or false, or several as {{"in": [...]}}'
        )
    within_limit(len(operand), "max_batch")
    return Test(field, operator, frozenset(key(field, value) for value in operand))
