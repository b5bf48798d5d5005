"""The checks of `intently doctor`. Each describes what it found, or raises with the remedy."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from importlib.metadata import distributions
from typing import Final

from intently.config.settings import Settings
from intently.engine.engine import Engine
from intently.errors import InputError, IntentlyError, StoreError
from intently.home.layout import Home
from intently.store.private import check_files, find_program
from intently.store.store import Store
from intently.worker.sync import check_home

_PREFIX: Final = "INTENTLY_"
_CONFLICTING_PACKAGES: Final = (("onnxruntime", "onnxruntime-gpu"), ("faiss-cpu", "faiss-gpu"))
_DURABLE: Final = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}
_OLDEST_REDIS: Final = (6, 2)
_LEAST_FREE: Final = 2**28
"""Less free disk than this, in bytes, is reported as a problem. A round value."""


def run_checks(settings: Settings) -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, whether it passed, and its finding or remedy."""
    checks: dict[str, Callable[[Settings], str]] = {
        "variables": _variables,
        "packages": _packages,
        "home": _home,
        "archive": _archive,
        "model": _model,
        "redis": _redis,
    }
    for name, check in checks.items():
        try:
            yield name, True, check(settings)
        except (IntentlyError, OSError) as error:
            yield name, False, str(error)


def _variables(_: Settings) -> str:
    given = {name.upper() for name in os.environ if name.upper().startswith(_PREFIX)}
    known = [name.upper() for name in Settings.model_fields]
    for name in sorted(name.removeprefix(_PREFIX) for name in given):
        if name not in known and (meant := get_close_matches(name, known, 1, 0.8)):
            raise InputError(f"{_PREFIX}{name} is no setting. Did you mean {_PREFIX}{meant[0]}?")
    return f"{len(given)} set."


def _packages(_: Settings) -> str:
    installed = {
        package.name.lower().replace("_", "-"): package.version for package in distributions()
    }
    for cpu, gpu in _CONFLICTING_PACKAGES:
        if cpu in installed and any(name.startswith(gpu) for name in installed):
            raise InputError(
                f"{cpu} and {gpu} are both installed, and overwrite each other's files. "
                "Uninstall both, then install one."
            )
    torch = installed.get("torch")
    return f"PyTorch {torch} can train." if torch else 'Serving only; to train, install ".[train]".'


def _home(settings: Settings) -> str:
    path = settings.home.absolute()
    nearest = next(folder for folder in (path, *path.parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        raise InputError(
            f"{nearest} is not writable. Change its permissions, or use another --home."
        )
    if (free := shutil.disk_usage(nearest).free) < _LEAST_FREE:
        raise InputError(f"The disk of {path} has only {free >> 20} MiB free. Make room.")
    return f"{path}, with {free / 2**30:.1f} GiB free."


def _archive(settings: Settings) -> str:
    with Home(settings.home).archive.reading() as view:
        view.verified(view.contents.parts)
        return f"{sum(segment.rows for segment in view.contents.segments):,} events."


def _model(settings: Settings) -> str:
    engine = Engine(Home(settings.home).models.bundle(), None, settings.device)
    return f"{engine.version} is whole, and runs on {engine.device.upper()}."


def _redis(settings: Settings) -> str:
    if not settings.redis:
        if (folder := Home(settings.home).redis).exists():
            check_files(folder)
        return f"`intently serve` will run {find_program()}."
    return asyncio.run(_external_redis(settings.redis.get_secret_value(), settings))


async def _external_redis(url: str, settings: Settings) -> str:
    async with Store.open(url, settings, "") as store:
        if watermark := await store.watermark():
            check_home(watermark, Home(settings.home).archive)
        await store.check_room()
        version = str((await store.redis.call("INFO", "server"))["redis_version"])
        if tuple(map(int, version.split(".")[:2])) < _OLDEST_REDIS:
            raise InputError(f"Redis {version} is too old. Upgrade it to 6.2 or newer.")
        try:
            found = {name: (await store.redis.call("CONFIG GET", name))[name] for name in _DURABLE}
        except StoreError:
            found, version = _DURABLE, f"{version}, which hides its settings,"
        problems = [
            f"{name} is {found[name]}, so acknowledged events can be lost. Set `{name} {value}`."
            for name, value in _DURABLE.items()
            if found[name] != value
        ]
        if watermark and not await store.jobs.has_worker():
            problems.append("No worker is running. Start `intently worker` with the same --redis.")
        if problems:
            raise InputError(" ".join(problems))
    return f"Redis {version} answers."
