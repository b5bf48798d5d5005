"""The filter language, from JSON to conditions that can be compared and cached."""

import math
import re
from collections.abc import Iterator
from itertools import count
from sys import getsizeof
from typing import Any, Final, NamedTuple

from intently.config.settings import within_limit
from intently.domain.items import GROUP, Scalar, as_number, as_text, magnitude
from intently.util.slices import pause, pausing

RANGES: Final = ("gt", "gte", "lt", "lte")
ID_FIELDS: Final = frozenset({"item_id", GROUP})
_RELATIVE: Final = re.compile(r"now(?:([+-][0-9]{1,9})([smhdw]))?")
_UNIT_SECONDS: Final = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}
_TEST_BYTES: Final = 200
"""A round allowance for the objects around one condition, in a cache's size estimate."""


class Relative(NamedTuple):
    """A date that is so many seconds after the wall clock's."""

    seconds: float


class Test(NamedTuple):
    """A predicate on one item field."""

    field: str
    operator: str
    """`in`, `not_in`, `exists`, or one of RANGES."""
    operand: frozenset[str] | bool | float | Relative

    @property
    def passes_without_field(self) -> bool:
        return self.operator == "not_in" or self.operand is False


class AnyOf(NamedTuple):
    """A disjunction: at least one of the filters must hold."""

    choices: tuple[Filter, ...]


Filter = tuple[Test | AnyOf, ...]
"""A conjunction: all of the conditions must hold."""


def parse_filter(given: Any) -> Filter:
    return _conditions(given, 1, count(1))


def tests(conditions: Filter) -> Iterator[Test]:
    """Yield every predicate of a filter, including the nested ones."""
    for condition in conditions:
        if isinstance(condition, Test):
            yield condition
        else:
            for choice in condition.choices:
                yield from tests(choice)


def dated(conditions: Filter, now: int) -> Filter:
    """A filter with each relative date worked out, for the time `now` in seconds."""
    return tuple(_dated(condition, now) for condition in conditions)


def _dated(condition: Test | AnyOf, now: int) -> Test | AnyOf:
    if isinstance(condition, AnyOf):
        return AnyOf(tuple(dated(choice, now) for choice in condition.choices))
    if isinstance(condition.operand, Relative):
        return condition._replace(operand=now + condition.operand.seconds)
    return condition


def key(field: str, value: Scalar) -> str:
    """Normalise a value for equality tests, so that 5 and "5.0" match. Ids are compared as text."""
    if field in ID_FIELDS:
        return str(value)
    return as_text(as_number(value) if isinstance(value, str) else value)


def filter_size(conditions: Filter) -> int:
    """Estimate a filter's memory in bytes."""
    size = 0
    for field, _, operand in pausing(tests(conditions)):
        size += _TEST_BYTES + getsizeof(field) + getsizeof(operand)
        size += sum(map(getsizeof, operand)) if isinstance(operand, frozenset) else 0
    return size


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
            conditions.append(
                AnyOf(tuple(_conditions(choice, depth + 1, parts) for choice in wanted))
            )
        elif isinstance(wanted, dict) and wanted:
            conditions += (_test(field, *clause) for clause in wanted.items())
        else:
            conditions.append(_test(field, "in", [wanted]))
    return tuple(conditions)


def _test(field: str, operator: str, operand: Any) -> Test:
    pause()
    if operator in RANGES:
        return Test(field, operator, _bound(field, operator, operand))
    if operator == "exists":
        if not isinstance(operand, bool):
            raise ValueError(f"{field[:100]}: exists takes true or false")
        return Test(field, operator, operand)
    if operator not in {"in", "not_in"}:
        raise ValueError(
            f"{field[:100]}: {operator[:40]} is none of in, not_in, exists, {', '.join(RANGES)}"
        )
    if not isinstance(operand, list) or not all(isinstance(v, str | int | float) for v in operand):
        raise ValueError(
            f'{field[:100]}: give text, a number, true or false, or several as {{"in": [...]}}'
        )
    within_limit(len(operand), "max_batch")
    return Test(field, operator, frozenset(key(field, value) for value in operand))


def _bound(field: str, operator: str, operand: Any) -> float | Relative:
    if isinstance(operand, str) and (match := _RELATIVE.fullmatch(operand)):
        return Relative(int(match[1]) * _UNIT_SECONDS[match[2]] if match[1] else 0)
    if isinstance(operand, str | int | float) and not math.isnan(bound := magnitude(operand)):
        return bound
    given = f", not {operand[:40]}" if isinstance(operand, str) else ""
    raise ValueError(
        f"{field[:100]}: {operator} takes a number, an ISO 8601 date, or a relative date such as "
        f"now or now-7d (in s, m, h, d or w){given}"
    )
