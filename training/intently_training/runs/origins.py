"""When a retraining may go on from the live model, and when it must start afresh."""

import hashlib
import time
from typing import Final

from intently.bundle.manifest import Origin
from intently.config.settings import limits
from intently.domain.events import event_types
from intently.domain.items import Items
from intently.home.manifest import ArchiveManifest
from intently.version import __version__
from intently_training.trainer.choices import Choices

_ERASURE_SECONDS: Final = 6 * 86_400
"""Weights this old are dropped if a user has been erased since. It is a day short of the week that
is promised, so that a weekly schedule keeps the promise too."""
_OLDEST_SECONDS: Final = 30 * 86_400
"""Weights this old are dropped in any case, and with them what they learnt from expired events."""
_MOST_GROWTH: Final = 1.5
"""A log that has grown this much deserves defaults and a full training of its own. Chosen by
judgement."""


def origin_now(contents: ArchiveManifest, items: Items, choices: Choices, events: int) -> Origin:
    """The origin of a model that is trained afresh now."""
    settings = (
        (choices.stored(), event_types().chosen, limits().training_days, __version__),
        sorted((+items.field_names).keys() - {"available"}),
        [entry.number for entry in contents.imports if entry.undone],
    )
    digest = hashlib.sha256(repr(settings).encode()).hexdigest()
    return Origin(time=time.time(), events=events, settings=digest, tombstones=contents.tombstones)


def can_go_on(earlier: Origin, now: Origin) -> bool:
    """Whether weights of the `earlier` origin may still be trained on."""
    is_outgrown = now.events > _MOST_GROWTH * earlier.events
    is_old = now.time - earlier.time > _OLDEST_SECONDS or must_forget(earlier, now.tombstones)
    return now.settings == earlier.settings and not is_outgrown and not is_old


def must_forget(origin: Origin, tombstones: int) -> bool:
    """Whether weights may have learnt from a user who is erased, and have had their week."""
    return tombstones != origin.tombstones and abs(time.time() - origin.time) > _ERASURE_SECONDS
