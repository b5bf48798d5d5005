"""Settings of the service. Each can be set by a variable: `max_k` is INTENTLY_MAX_K."""

import ipaddress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from intently.config.event_types import ChosenTypes
from intently.errors import InputError, field_problems

Device = Literal["auto", "cpu", "cuda"]
_CRON_FIELDS: Final = 5


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="INTENTLY_", frozen=True, use_attribute_docstrings=True
    )

    home: Path = Path(".intently")
    """The folder that holds the archive, the models and the private Redis's files."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a key."""
    port: Annotated[int, Field(ge=1, le=65535)] = 8000
    """The port to listen on."""
    workers: PositiveInt = 1
    """Server processes. Each uses one core."""
    device: Device = "auto"
    """Where the models and the index run."""
    redis: SecretStr | None = None
    """URL of a Redis server or of any node of a cluster. Without it, `serve` starts its own."""
    redis_replicas: NonNegativeInt = 0
    """A write is acknowledged only once this many replicas have it, and else gets 503."""
    api_key: SecretStr | None = None
    """The key that may post events, read items and ask for lists."""
    admin_key: SecretStr | None = None
    """The key that may do everything."""
    api_key_previous: SecretStr | None = None
    """The former API key, which still works while clients move to the new one."""
    admin_key_previous: SecretStr | None = None
    """The former admin key, which still works while clients move to the new one."""

    cors_origins: list[str] = []
    """Origins whose pages may call the API, as JSON: `["https://shop.example"]`. Needs a key."""
    log_requests: bool = True
    """Log a line for each request."""

    event_types: ChosenTypes = {}
    """Each type's [weight or role](data.md#event-types), as JSON: `{"purchase": 3}`."""
    history_events: PositiveInt = 1_000
    """Newest events that Redis keeps for a user."""
    history_lines: PositiveInt = 5_000
    """Newest lines of orders that Redis keeps for a user, besides those events."""
    history_searches: PositiveInt = 100
    """Newest searches that Redis keeps for a user; likewise each type that is archived only."""
    history_days: PositiveInt = 365
    """Redis forgets a user this long after their last write."""
    max_backlog: PositiveInt = 1_000_000
    """Most posts that may wait for the worker, counting one for up to ten events of a user."""

    retrain: Annotated[PositiveInt | str, Field(union_mode="left_to_right")] | None = None
    """Retrain by a cron line in UTC, such as `0 3 * * *`, or after this many new events."""
    training_days: PositiveInt | None = None
    """Train on only this many days before the newest events."""
    retention_days: PositiveInt | None = None
    """Delete events from the archive once they are this old."""
    keep_models: PositiveInt = 5
    """Newest models to keep. The live one and the one before it are kept as well."""

    max_in_flight: PositiveInt = 256
    """Most requests that a server process works on at once. More get 503."""
    max_k: PositiveInt = 1_000
    """Most items in a list."""
    max_batch: PositiveInt = 10_000
    """Most events, items or ids in a request."""
    max_body_bytes: PositiveInt = 16 * 2**20
    """Largest request body."""
    max_body_values: PositiveInt = 1_000_000
    """Most JSON values in a request body, counted as its commas and opening brackets."""
    max_id_bytes: PositiveInt = 256
    """Longest id or event type, in UTF-8."""
    max_query_chars: PositiveInt = 1_000
    """Longest search query."""
    max_filter_depth: PositiveInt = 8
    """Deepest nesting of a filter."""
    max_filter_tests: PositiveInt = 100
    """Most conditions in a filter, and most fields in `max_per` or `fields`."""
    max_boosts: PositiveInt = 10
    """Most boosts in a request."""
    max_unpacked_bytes: PositiveInt = 8 * 2**30
    """Most that a compressed file may unpack to. Beyond 256 MiB, also 250 times its size."""
    max_item_bytes: PositiveInt = 2**16
    """Largest posted item, as JSON."""

    @field_validator("api_key", "admin_key", "api_key_previous", "admin_key_previous", "redis")
    @classmethod
    def _not_empty(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None and not secret.get_secret_value().strip():
            raise ValueError("is set but empty; give it a value or unset it")
        return secret

    @field_validator("retrain")
    @classmethod
    def _is_cron(cls, rule: int | str | None) -> int | str | None:
        if isinstance(rule, str):
            from croniter import croniter  # Slow to import, and seldom needed.

            # croniter reads a sixth field as seconds, where Quartz and Spring put them first.
            if (fields := len(rule.split())) > _CRON_FIELDS:
                raise ValueError(
                    f"has {fields} fields, but a cron line has five: minute, hour, day, month and "
                    "weekday. Leave out seconds and years: 0 3 * * * is every night at three"
                )
            try:
                croniter(rule).get_prev()
            except ValueError:
                raise ValueError("must be a number of events, or a cron line: 0 3 * * *") from None
        return rule

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Read the environment. Command-line `options` that are not None come first."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problems = [
                f"{'--' + name if options.get(name) is not None else _variable(name)}: {message}"
                for name, message in field_problems(error.errors())
            ]
            raise InputError("; ".join(problems)) from error
        except SettingsError as error:
            name = _variable(str(error).split('"')[1])
            raise InputError(f"{name} must be JSON, but is not: {error.__cause__}.") from error

    @property
    def has_keys(self) -> bool:
        return any((self.api_key, self.admin_key, self.api_key_previous, self.admin_key_previous))


@cache
def limits() -> Settings:
    """This process's settings, for validators and other code that is passed none."""
    return Settings.load()


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _variable(name: str) -> str:
    first, dot, rest = name.partition(".")
    return f"INTENTLY_{first.upper()}{dot}{rest}"


def within_limit(size: int, setting: str) -> None:
    """Raise ValueError if `size` is over the limit that the named setting holds."""
    if size > (limit := getattr(limits(), setting)):
        raise ValueError(
            f"is over the limit of {limit:,}; send less, or raise {_variable(setting)}"
        )
