"""Training on a home's archive, and making the result its live model."""

import time

from intently.contract.disk import claimed
from intently.contract.settings import Device
from intently.home.layout import Home
from intently_training.pipeline import train
from intently_training.presets import Choices
from intently_training.report import Report


def train_and_publish(home: Home, choices: Choices, device: Device) -> None:
    started = time.monotonic()
    with home.archive.reading() as view:
        log, items = view.events(), view.items()
    busy = f"Another `intently train` is running in {home.path}. Wait for it to finish."
    with claimed(home.path / "training.lock", busy):
        bundle = train(log, items, choices, device)
        home.models.publish(bundle)
    print(f"\n{Report.model_validate(bundle.manifest.report)}")
    print(f"Model {bundle.manifest.version} is live, after {time.monotonic() - started:.0f} s.")
