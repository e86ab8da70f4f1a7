"""Versions of our stored JSON, and the migrations that bring an earlier one up to date."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from gpu_tui.base.errors import Damaged, GpuTuiError

Stored = TypeVar("Stored")
Document = dict[str, Any]


class _Versioned(Struct):
    version: int


class Format(Struct, frozen=True):
    """A stored format and its migrations: the first takes version 1 to 2, the next 2 to 3.

    So the version cannot rise without a migration. `parts` are keys with a format of their own.
    """

    migrations: tuple[Callable[[Document], Document], ...] = ()
    parts: Mapping[str, "Format"] = {}

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def refuse_later(self, version: int, source: object) -> None:
        if version > self.version:
            raise GpuTuiError(
                f"{source} has format version {version}, from a later release; "
                f"this one reads up to {self.version}.",
                "Upgrade gpu-tui.",
            )

    def migrate(self, document: Document, version: int) -> Document:
        """Return a document of the given version in today's form."""
        for step in self.migrations[max(0, version - 1) :]:
            document = step(document)
        return document

    def decode(
        self, content: bytes | str, model: type[Stored], source: object, hint: str
    ) -> Stored:
        """Decode JSON of any version so far, refusing a damaged one and one of a later release."""
        try:
            document = self._upgrade(msgspec.json.decode(content, type=Document), source)
            return msgspec.convert(document, model, str_keys=True)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Damaged(f"{source} is damaged ({error}).", hint) from error

    def read(self, path: Path, model: type[Stored], hint: str) -> Stored | None:
        """Decode a file, or return None if there is none."""
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Damaged(f"{path} is damaged or unreadable ({error.strerror}).", hint) from error
        return self.decode(content, model, path, hint)

    def _upgrade(self, document: Document, source: object) -> Document:
        version = msgspec.convert(document, _Versioned).version
        self.refuse_later(version, source)
        try:
            document = self.migrate(document, version) | {"version": self.version}
        except (AttributeError, KeyError, TypeError) as error:  # migrations run before validation
            raise msgspec.ValidationError(f"not a valid version {version}: {error!r}") from error
        for key, part in self.parts.items():
            if document.get(key):
                document[key] = part._upgrade(document[key], source)
        return document
