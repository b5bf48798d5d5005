"""What a user chose: a preset, then a settings file, then single settings, each over the last."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Final

from intently.contract.errors import InputError, validated
from intently_training.config import Config
from intently_training.pretrained import Pretrained

Tree = dict[str, Any]

_ALONE: Final[Tree] = {"ranker": {"enabled": False}}
_PLAIN: Final[Tree] = {"head": "last", "text": "none", "searches": False}
_UNISREC: Final[Tree] = _PLAIN | {"text": "encoder"}

PRESETS: Final[dict[str, Tree]] = {
    "default": {},
    "sasrec": _ALONE | {"model": _PLAIN},
    "dssrec": _ALONE
    | {"model": _PLAIN | {"head": "prototypes"}, "loss": {"over_intents": "sum", "seq2seq": 0.05}},
    "iclrec": _ALONE
    | {"model": _PLAIN, "loss": {"intent_contrast": 0.1, "sequence_contrast": 0.1}},
    "unisrec": _ALONE | {"model": _UNISREC},
    "sesrec": {
        "model": _PLAIN | {"searches": True},
        "ranker": {
            "must_help": False,
            "interests": True,
            "pairs": False,
            "related": 0,
            "steps": 20,
            # With more, it learns the few thousand held-out events by heart.
            "fit": {"epochs": 4, "learning_rate": 3e-3},
        },
    },
    "difsr": _ALONE | {"model": _PLAIN | {"fusion": "gate"}, "loss": {"attributes": 10}},
}
PRETRAINING: Final[Tree] = {
    "model": _UNISREC | {"ids": False},
    "loss": {"next_item": 0, "in_batch": 1, "drop_contrast": 0.001},
}


@dataclass(frozen=True)
class Choices:
    preset: str
    tree: Tree
    start: Pretrained | None = None

    @classmethod
    def of(
        cls,
        preset: str | None = None,
        file: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        seed: int | None = None,
        pretrained: Path | None = None,
    ) -> "Choices":
        preset = preset or ("unisrec" if pretrained else "default")
        if preset not in PRESETS:
            raise InputError(f"There is no preset {preset}. Choose from: {', '.join(PRESETS)}.")
        start = Pretrained.read(pretrained) if pretrained else None
        tree = _merged(PRESETS[preset], {"model": start.settings} if start else {})
        return cls(preset, tree, start).updated(file, overrides, seed)

    def updated(
        self, file: Path | None, overrides: Mapping[str, Any] | None, seed: int | None
    ) -> "Choices":
        """`overrides` has dotted keys, such as `fit.epochs`."""
        layers = [self.tree, _read(file) if file else {}]
        layers += [_nested(key, value) for key, value in (overrides or {}).items()]
        layers.append({} if seed is None else {"seed": seed})
        choices = replace(self, tree=reduce(_merged, layers))
        config = choices.plain  # A mistake shows now, before any file is imported.
        if self.start:
            self.start.check(config.model)
        return choices

    @property
    def plain(self) -> Config:
        """The settings, with no defaults fitted to data."""
        return self.over({})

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
