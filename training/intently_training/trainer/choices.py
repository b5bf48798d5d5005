"""The training settings that a user chose: a preset, then a file, then single overrides."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from intently.bundle.manifest import Manifest
from intently.config.presets import Tree, merged, nested, tree_of
from intently.config.training import Config
from intently.errors import InputError, validated
from intently_training.trainer.pretrained import Pretrained


@dataclass(frozen=True)
class Choices:
    """Only the settings that were chosen, so that the rest can default to suit the data."""

    preset: str
    tree: Tree
    """The chosen settings, as nested dictionaries."""
    start: Pretrained | None = None
    """The pre-trained model to fine-tune, if any."""
    start_folder: Path | None = None

    @classmethod
    def of(
        cls,
        preset: str | None = None,
        file: Path | None = None,
        overrides: Mapping[str, Any] | None = None,
        seed: int | None = None,
        pretrained: Path | None = None,
    ) -> Choices:
        preset = preset or ("unisrec" if pretrained else "default")
        start = Pretrained.read(pretrained) if pretrained else None
        tree = merged(tree_of(preset), {"model": start.settings} if start else {})
        folder = pretrained.absolute() if pretrained else None
        return cls(preset, tree, start, folder).updated(file, overrides, seed)

    @classmethod
    def as_in(cls, manifest: Manifest) -> Choices:
        """The choices that a stored model was trained with."""
        start = manifest.choices.get("from")
        base = cls.of(manifest.preset, pretrained=Path(start) if start else None)
        return replace(base, tree=manifest.choices.get("settings", base.tree))

    def stored(self) -> dict[str, Any]:
        """These choices as a bundle's manifest stores them."""
        return {"settings": self.tree, "from": str(self.start_folder or "")}

    def updated(
        self, file: Path | None, overrides: Mapping[str, Any] | None, seed: int | None
    ) -> Choices:
        """These choices with more laid over them. `overrides` has dotted keys, such as
        `fit.epochs`."""
        layers = [self.tree, _read(file) if file else {}]
        layers += [nested(key, value) for key, value in (overrides or {}).items()]
        layers.append({} if seed is None else {"seed": seed})
        choices = replace(self, tree=merged(*layers))
        config = choices.plain  # A mistake shows now, before any file is imported.
        if self.start:
            self.start.check(config.model)
        return choices

    @property
    def plain(self) -> Config:
        """The full configuration, without the defaults that depend on the data."""
        return self.over({})

    def over(self, defaults: Tree) -> Config:
        """The full configuration, with `defaults` for what was not chosen."""
        return validated(Config, merged(defaults, self.tree))


def _read(file: Path) -> Tree:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from error
