"""Reading the archive manifests of earlier format versions. The next edit stores the result."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from intently.bundle.manifest import read_manifest
from intently.config.event_types import OTHER, EventType
from intently.errors import IntentlyError
from intently.home.registry import Registry

_BUILT_INTO_FORMAT_1: Final = {
    OTHER: EventType(),
    **dict.fromkeys(("dislike", "return"), EventType(role="hide")),
    **dict.fromkeys(("impression", "remove_from_cart", "identify"), EventType(role="ignore")),
}


def upgraded(manifest: dict[str, Any], home: Path) -> dict[str, Any]:
    """The manifest in the current format version, unless it has an unknown one."""
    if manifest["format"] == 1:
        imports = [entry | {"format": 1} for entry in manifest.get("imports", ())]
        types = {"chosen": _types_of_live_model(home)}
        return manifest | {"format": 2, "imports": imports, "event_types": types}
    return manifest


def _types_of_live_model(home: Path) -> dict[str, EventType]:
    """In format 1, only a model recorded INTENTLY_EVENT_TYPES, mixed with the built-in types."""
    with suppress(IntentlyError):
        recorded = read_manifest(Registry(home / "models").live()).event_types
        return {
            name: event_type
            for name, event_type in recorded.items()
            if event_type != _BUILT_INTO_FORMAT_1.get(name)
        }
    return {}
