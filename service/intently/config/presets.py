"""Named sets of training settings, and how layers of settings combine."""

from typing import Any, Final

from intently.config.training import Config
from intently.errors import InputError, validated

Tree = dict[str, Any]

_NO_RANKER: Final[Tree] = {"ranker": {"enabled": False}}
_PLAIN: Final[Tree] = {"head": "last", "text": "none", "searches": False}
_UNISREC: Final[Tree] = _PLAIN | {"text": "encoder"}

PRESETS: Final[dict[str, Tree]] = {
    "default": {},
    "sasrec": _NO_RANKER | {"model": _PLAIN},
    "dssrec": _NO_RANKER
    | {"model": _PLAIN | {"head": "prototypes"}, "loss": {"over_intents": "sum", "seq2seq": 0.05}},
    "iclrec": _NO_RANKER
    | {"model": _PLAIN, "loss": {"intent_contrast": 0.1, "sequence_contrast": 0.1}},
    "unisrec": _NO_RANKER | {"model": _UNISREC},
    "sesrec": {
        "model": _PLAIN | {"searches": True},
        "ranker": {
            "must_help": False,
            "interests": True,
            "pairs": False,
            "related": 0,
            "trending": 0,
            "steps": 20,
            # With more epochs, it overfits the few thousand held-out events.
            "fit": {"epochs": 4, "learning_rate": 3e-3},
        },
    },
    "difsr": _NO_RANKER | {"model": _PLAIN | {"fusion": "gate"}, "loss": {"attributes": 10}},
}
PRETRAINING: Final[Tree] = {
    "model": _UNISREC | {"ids": False},
    "loss": {"next_item": 0, "in_batch": 1, "drop_contrast": 0.001},
}


def configured(preset: str, *layers: Tree) -> Config:
    """Validate a preset with `layers` of overrides merged over it."""
    return validated(Config, merged(tree_of(preset), *layers))


def tree_of(preset: str) -> Tree:
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset[:40]}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[preset]


def nested(key: str, value: Any) -> Tree:
    """Expand a dotted key, such as `fit.epochs`, and its value into nested dicts."""
    name, _, rest = key.partition(".")
    return {name: nested(rest, value) if rest else value}


def merged(under: Any, *layers: Any) -> Any:
    """Deep-merge the layers. A later one overrides those before it."""
    for over in layers:
        if isinstance(under, dict) and isinstance(over, dict):
            over = under | {name: merged(under.get(name), value) for name, value in over.items()}
        under = over
    return under
