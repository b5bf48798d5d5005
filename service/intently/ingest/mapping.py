"""A mapping says how a foreign record becomes events or items. Known layouts are mappings too."""

import re
import tomllib
from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

import polars as pl
import tomli_w
from pydantic import AfterValidator, BaseModel, BeforeValidator, model_validator

from intently.errors import InputError, validated

Kind = Literal["events", "items"]
PLAIN: Final = "plain"
"""The name of the layout that is guessed from a file's usual column names."""
PLACEHOLDER: Final = re.compile(r"\{([^{}]+)\}")
_FOLDER: Final = Path(__file__).with_name("layouts")


def plain(name: str) -> str:
    """Normalise a column's name: drop case, punctuation and RecBole's type suffixes."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


def _pattern(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        raise ValueError("must be a regular expression") from None
    return pattern


Conditions = dict[str, Annotated[str, AfterValidator(_pattern)]]
"""Paths, each with a regular expression that its whole value must match, in any case."""


class Part(BaseModel, frozen=True, extra="forbid"):
    pass


class Source(Part, frozen=True):
    """One way to get a field's value."""

    path: str = ""
    text: str = ""
    """A constant, in which `{path}` stands for a value."""
    when: Conditions = {}
    map: dict[str, str] = {}
    """New values for old ones. Any other gives none."""
    split: str = ""
    """Each of these characters separates the entries of a list, unless a backslash is before it."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.path) == bool(self.text):
            raise ValueError("needs either path or text")
        return self

    @property
    def paths(self) -> list[str]:
        return [*filter(None, [self.path]), *PLACEHOLDER.findall(self.text), *self.when]


def sources_of(given: Any) -> list[Any]:
    """A field's sources in full. Text is short for a path or, if it has braces, for a text."""
    return [
        {"text" if PLACEHOLDER.search(one) else "path": one} if isinstance(one, str) else one
        for one in (given if isinstance(given, list) else [given])
    ]


Sources = Annotated[list[Source], BeforeValidator(sources_of)]
"""The first that gives a value counts. One whose columns the file lacks is passed over."""


class Inheritance(Part, frozen=True):
    """In the rows that share a value `by` these sources, blank `columns` take the first value."""

    by: Sources
    columns: list[str]


class Mapping(Part, frozen=True):
    name: str = PLAIN
    recognised_by: list[list[str]] = []
    """A file has this layout if it has all the columns of one list. Capitals must match exactly."""
    null: list[str] = []
    """Cells that stand for no value."""
    skip: list[Conditions] = []
    keep_others: bool = False
    """Whether other columns are read by their usual names and, in an item file, as attributes."""
    resends: bool = False
    """Whether a record may come again with its `event_id`, so that its lines must count once."""
    inherit: Inheritance | None = None
    events: dict[str, Sources] = {}
    items: dict[str, Sources] = {}
    """An item file's fields; or beside `events`, what a log says of its items."""

    @property
    def kind(self) -> Kind:
        return "events" if self.events else "items"

    @property
    def paths(self) -> Iterator[str]:
        fields = [*self.events.values(), *self.items.values()]
        if self.inherit:
            fields.append(self.inherit.by)
            yield from self.inherit.columns
        yield from chain(*self.skip, *(source.paths for source in chain(*fields)))

    def fits(self, columns: Collection[str]) -> bool:
        names = set(map(plain, columns))
        return any(
            all(name in columns if name.isupper() else plain(name) in names for name in wanted)
            for wanted in self.recognised_by
        )

    def as_toml(self) -> str:
        tree = self.model_dump(exclude_defaults=True, exclude={"recognised_by", "name"})
        for fields in tree.get("events", {}), tree.get("items", {}):
            for name, sources in fields.items():
                short = [one["path"] if list(one) == ["path"] else one for one in sources]
                fields[name] = short[0] if len(short) == 1 else short
        return tomli_w.dumps(tree)


@cache
def known_layouts() -> dict[str, Mapping]:
    return {path.stem: _read(path, path.stem) for path in sorted(_FOLDER.glob("*.toml"))}


def known_layout(name: str) -> Mapping | None:
    return known_layouts().get(name.lower().replace("rudderstack", "segment"))


def mapping_named(name: str) -> Mapping:
    """A known layout, or the mapping in a file."""
    if mapping := known_layout(name):
        return mapping
    if not Path(name).is_file():
        known = ", ".join([*known_layouts(), PLAIN])
        raise InputError(f"There is no layout or file {name}. The layouts are: {known}.")
    return _read(Path(name), name)


def _read(path: Path, name: str) -> Mapping:
    try:
        return validated(Mapping, tomllib.loads(path.read_text("utf-8-sig")) | {"name": name})
    except (ValueError, InputError) as error:
        raise InputError(f"{path} is no mapping: {error}") from error
