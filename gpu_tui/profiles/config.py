"""`config.toml`: the settings that are not any one fleet's."""

from typing import Annotated

from msgspec import Struct

from gpu_tui.base.errors import InvalidFile, Mistake
from gpu_tui.base.files import write_atomically
from gpu_tui.base.paths import Home
from gpu_tui.profiles import values as v
from gpu_tui.profiles.schema import Key, read_table
from gpu_tui.profiles.toml_in import parse, read_text

_backend = v.matching(
    r"(file|s3|gs|azblob|https?)://[^@\s]+",
    "a Pulumi backend URL with no password in it, such as s3://bucket",
)
_currency = v.matching(r"[A-Z]{3}", "a currency code such as USD", str.upper)


def _caps(value: object) -> dict[str, float]:
    if isinstance(value, dict):
        caps: dict[str, float] = v.table_of(_currency, v.amount, 20)(value)
        return caps
    return {"*": v.amount(value)}


class SandboxConfig(Struct, frozen=True):
    backend: Annotated[str | None, Key("The sandbox's own Pulumi backend.", _backend)] = None


class Config(Struct, frozen=True):
    version: Annotated[int, Key("This format's version.", v.integer(1, 1))] = 1
    backend: Annotated[
        str | None, Key("Where new fleets keep their state. Default: local files.", _backend)
    ] = None
    max_hourly: Annotated[
        dict[str, float],
        Key(
            "A cap on all fleets together, each at its maximum: one amount that applies to each "
            "currency separately, or a table such as { USD = 50, EUR = 20 }.",
            _caps,
        ),
    ] = {}
    webhook: Annotated[
        str | None,
        Key(
            "A URL that gets the watcher's notifications as JSON.",
            v.matching(r"https?://\S+", "a URL"),
        ),
    ] = None
    theme: Annotated[str | None, Key("The app's theme.", v.text)] = None
    sandbox: SandboxConfig = SandboxConfig()

    def cap(self, currency: str) -> float | None:
        return self.max_hourly.get(currency, self.max_hourly.get("*"))


def load_config(home: Home) -> Config:
    if not home.config_file.exists():
        return Config()
    mistakes: list[Mistake] = []
    config = read_table(Config, parse(read_text(home.config_file), home.config_file), mistakes)
    if mistakes:
        raise InvalidFile(str(home.config_file), mistakes)
    return config


def shared_backend(home: Home) -> str | None:
    """Return the backend from `config.toml`, if any. Teammates may be writing to it."""
    config = load_config(home)
    return config.sandbox.backend if home.sandbox else config.backend


def save_setting(home: Home, key: str, value: str) -> None:
    from gpu_tui.profiles.toml_out import edited  # reading the settings needs no writer

    text = read_text(home.config_file) if home.config_file.exists() else ""
    write_atomically(home.config_file, edited(text, {key: value}))
