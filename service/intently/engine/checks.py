"""Checking a list's options against the catalogue and the known event types."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Final

from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extractOne

from intently.catalogue.catalogue import Catalogue
from intently.config.event_types import OTHER
from intently.config.type_names import bare_name, names_a_sale, usual_role
from intently.domain import events
from intently.domain.filters import ID_FIELDS, RANGES, Test, tests
from intently.domain.history import matching_types
from intently.engine.engine import Engine
from intently.engine.request import Request
from intently.errors import InputError
from intently.util.slices import pausing

_MOST_WARNINGS: Final = 5
_MOST_COMPARED: Final = 20_000
"""Finding the nearest of this many names takes about 5 ms."""
_LONGEST_NAME: Final = 100
_LEAST_RATIO: Final = 60
"""A hint shares this percentage of its letters with what was given. difflib's default."""


def check(request: Request, engine: Engine, event_types: Iterable[str] = ()) -> list[str]:
    """Refuse options that can only be mistakes, and return warnings of those that probably are.
    `event_types` are known to occur, besides those of the model, the settings and the history."""
    options, catalogue = request.options, engine.catalogue
    conditions = [("filter", test) for test in tests(options.filter)]
    conditions += [("boost", test) for boost in options.boost for test in tests(boost.filter)]
    for option, test in conditions:
        if test.operator != "exists":
            _check_field(option, test.field, catalogue)
        if test.operator in RANGES:
            _check_range(option, test, catalogue)
    for option, fields in ("max_per", options.max_per), ("fields", options.fields):
        for field in fields:
            _check_field(option, field, catalogue)
    types = {"exclude_seen": options.exclude_seen, "only_seen": options.only_seen}
    named = {option: names for option, names in types.items() if not isinstance(names, bool)}
    if not conditions and not named and not request.event_type:
        return []
    warnings = chain(
        *(_unknown_types(*option, request, engine, event_types) for option in named.items()),
        _uncounted_type(request.event_type, engine),
        _unknown_values(conditions, catalogue),
    )
    return list(dict.fromkeys(islice(warnings, _MOST_WARNINGS)))


def _check_field(option: str, field: str, catalogue: Catalogue) -> None:
    if not catalogue.once_had(field):
        hint = _hint(field, filter(catalogue.has, catalogue.items.field_names))
        remedy = hint or " Import or post items that have it."
        raise InputError(f"{option}: no item has the field {field[:_LONGEST_NAME]}.{remedy}")


def _check_range(option: str, test: Test, catalogue: Catalogue) -> None:
    field = test.field
    if not catalogue.has(field) or field in catalogue.items.once_ranged:
        return
    if not catalogue.column(field).has_magnitudes:
        raise InputError(
            f"{option}: no item's {field} is a number or an ISO 8601 date, so "
            f"{test.operator} cannot hold. Store it as one, or use in."
        )


def _uncounted_type(event_type: str | None, engine: Engine) -> Iterator[str]:
    known = engine.model.counts.statistics.labels.types
    if event_type and not matching_types([event_type], known):
        hint = _hint(event_type, known)
        yield f"type: no interest of type {event_type} is counted, so these are trending.{hint}"


def _unknown_types(
    option: str, names: list[str], request: Request, engine: Engine, event_types: Iterable[str]
) -> Iterator[str]:
    wanted = dict.fromkeys(map(str.lower, names))
    if unknown := [name for name in wanted if name not in engine.vocabulary.types]:
        occurring = (
            *engine.vocabulary.types,
            *event_types,
            *(event.type for event in request.events),
        )
        known = dict.fromkeys((*occurring, *events.event_types().chosen))
        known.pop(OTHER, None)
        spellings = {bare_name(name) or name for name in known}
        spellings |= {events.PURCHASE} if any(map(names_a_sale, known)) else set()
        for name in unknown:
            if (bare_name(name) or name) not in spellings and usual_role(name) is None:
                yield f"{option}: no event of type {name} is known.{_hint(name, known)}"


def _unknown_values(conditions: Iterable[tuple[str, Test]], catalogue: Catalogue) -> Iterator[str]:
    for option, (field, _, operand) in pausing(conditions):
        if not catalogue.has(field):
            when = " any more" if catalogue.once_had(field) else ""
            yield f"{option}: no item has the field {field[:_LONGEST_NAME]}{when}."
        elif isinstance(operand, frozenset) and (absent := catalogue.column(field).absent(operand)):
            value = min(absent)
            more = f", nor {len(absent) - 1:,} more of the values" if absent[1:] else ""
            # The nearest id or number would be no better a guess than any other.
            is_name = field not in ID_FIELDS and any(map(str.isalpha, value[:_LONGEST_NAME]))
            hint = _hint(value, catalogue.column(field).values()) if is_name else ""
            yield f"{option}: no item has {value[:_LONGEST_NAME]} as its {field}{more}.{hint}"


def _hint(given: str, names: Iterable[str]) -> str:
    """A sentence that suggests the nearest name, unless there are none or too many to compare."""
    choices = [name[:_LONGEST_NAME] for name in islice(names, _MOST_COMPARED + 1)]
    if not 0 < len(choices) <= _MOST_COMPARED:
        return ""
    nearest = extractOne(
        given[:_LONGEST_NAME],
        choices,
        scorer=ratio,
        processor=str.casefold,
        score_cutoff=_LEAST_RATIO,
    )
    return f" Did you mean {nearest[0]}?" if nearest else ""
