"""What a user chose: a preset, then a settings file, then single settings, each over the last."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Final, Self

from intently.contract.errors import InputError, validated
from intently_training.config import Config

Tree = dict[str, Any]

PRESETS: Final[dict[str, Tree]] = {"default": {}}


@dataclass(frozen=True)
class Choices:
    tree: Tree

    @classmethod
    def of(
        cls,
        preset: str = "default",
        file: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> Self:
        """`overrides` has dotted keys, such as `fit.epochs`."""
        if preset not in PRESETS:
            raise InputError(f"There is no preset {preset}. Choose from: {', '.join(PRESETS)}.")
        layers = [PRESETS[preset], _read(file) if file else {}]
        layers += [_nested(key, value) for key, value in (overrides or {}).items()]
        layers.append({} if seed is None else {"seed": seed})
        choices = cls(reduce(_merged, layers))
        choices.over({})  # A mistake shows now, before any file is imported.
        return choices

    @property
    def seed(self) -> int:
        return self.over({}).seed

    def over(self, defaults: Tree) -> Config:
        return validated(Config, _merged(defaults, self.tree))


def _read(file: Path) -> Tree:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from error


def _nested(key: str, value: Any) -> Tree:
    name, _, rest = key.partition(".")
    return {name: _nested(rest, value) if rest else value}


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {name: _merged(under.get(name), value) for name, value in over.items()}
    return over
