"""A pre-trained UniSRec as a folder of plain data, which `intently train --from` starts from."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Self
from zipfile import BadZipFile

import numpy as np

from intently.config.training import ModelConfig
from intently.errors import InputError, check_format
from intently.util.arrays import Floats
from intently.util.disk import atomic_write

FORMAT: Final = 1
FIXED: Final = frozenset(
    {
        "width",
        "blocks",
        "heads",
        "window",
        "head",
        "gated",
        "text",
        "text_encoder",
        "experts",
        "fusion",
    }
)
"""The `model` settings that the weights depend on."""


@dataclass(frozen=True)
class Pretrained:
    """A retriever's weights, by their `state_dict` names, and the settings that they depend on."""

    settings: dict[str, Any]
    weights: dict[str, Floats]

    def write(self, folder: Path) -> None:
        with atomic_write(folder) as draft:
            draft.mkdir(parents=True)
            stored = {"format": FORMAT, "model": self.settings}
            (draft / "pretrained.json").write_text(json.dumps(stored, indent=2))
            np.savez(draft / "weights.npz", allow_pickle=False, **self.weights)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = json.loads((folder / "pretrained.json").read_bytes())
            check_format(folder, stored["format"], FORMAT)
            with np.load(folder / "weights.npz", allow_pickle=False) as arrays:
                return cls(stored["model"], dict(arrays))
        except (OSError, ValueError, LookupError, BadZipFile) as error:
            raise InputError(
                f"{folder} is not a whole pre-trained model. Give the folder that "
                "`intently pretrain -o` wrote."
            ) from error

    def check(self, config: ModelConfig) -> None:
        """Raise if `config` changes a setting that the weights depend on."""
        for name, value in self.settings.items():
            # The encoder may have moved to another folder; that it is the same is up to the user.
            if name != "text_encoder" and getattr(config, name) != value:
                raise InputError(
                    f"The pre-trained model has model.{name}={value}, which cannot be changed. "
                    "Leave that setting out, or pre-train again with it."
                )
