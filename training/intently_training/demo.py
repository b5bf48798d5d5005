"""`intently demo`: a generated shop, imported and trained as a user's own files would be."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from intently.config.settings import Device
from intently.errors import BundleError, InputError
from intently.home.importing import import_tables
from intently.home.layout import Home
from intently.ingest.events import read_events
from intently.ingest.items import read_items
from intently.ingest.layout import Layout
from intently_training.data.shop import generate_shop
from intently_training.publish import train_and_publish
from intently_training.trainer.choices import Choices

_EVENTS, _ITEMS = "generated-events.csv", "generated-items.csv"


def prepare_demo(folder: Path, device: Device) -> Callable[[str, bool], str]:
    """Make the demo's home unless it is there. Returns a function that writes the welcome message,
    given the server's URL and whether it needs a key."""
    home = Home(folder)
    if not home.archive.folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        events, items = generate_shop(until=int(time.time()))
        events.write_csv(folder / _EVENTS)
        items.write_csv(folder / _ITEMS)
        print(f"Generated a shop in {folder}. Its products, brands and visitors are made up.")
        import_tables(
            home.archive,
            read_events(folder / _EVENTS, Layout(context=["country"])),
            read_items(folder / _ITEMS, Layout()),
        )
    elif not (folder / _EVENTS).exists():
        raise InputError(f"{folder} holds other data. Give the demo a new folder with --home.")
    try:
        home.models.live()
    except BundleError:
        train_and_publish(home, Choices.of(overrides={"fit.epochs": 6}), device)

    item = read_items(folder / _ITEMS, Layout()).rows.row(0, named=True)
    event = json.dumps({"user_id": "me", "item_id": item["item_id"]})

    def suggest(url: str, has_keys: bool) -> str:
        curl = 'curl -H "Authorization: Bearer $INTENTLY_ADMIN_KEY"' if has_keys else "curl"
        return (
            f"\nThe generated shop is ready at {url}. Ctrl-C stops it. A new visitor gets trending "
            f"items:\n\n  {curl} {url}/v1/users/me/recommendations\n\n"
            f'Look at the "{item["title"]}", then ask again:\n\n'
            f"  {curl} {url}/v1/events -H 'Content-Type: application/json' -d '{event}'\n\n"
            f"The products are in {folder / _ITEMS}, the console is at {url}, "
            f"and the API is described at {url}/docs."
        )

    return suggest
