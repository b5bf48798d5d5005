"""The home's bundles, one folder a version, and which of them is live."""

import secrets
from datetime import UTC, datetime
from pathlib import Path

from intently.contract.bundle import Bundle
from intently.contract.disk import appearing
from intently.contract.errors import BundleError


class Registry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pointer = folder / "live"

    def publish(self, bundle: Bundle) -> Path:
        """Store a bundle and make it the live one."""
        folder = self.folder / bundle.manifest.version
        bundle.write(folder)
        with appearing(self._pointer) as draft:
            draft.write_text(folder.name + "\n")
        return folder

    def live(self) -> Path:
        """The live bundle's folder."""
        if not self._pointer.exists():
            raise BundleError(
                f"There is no model in {self.folder.parent} yet. Run `intently train events.csv` "
                "first, or point --home at the folder that you trained in."
            )
        return self.folder / self._pointer.read_text().strip()


def new_version() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
