"""Errors that a user can act on. Anything else is a bug."""

import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct


class GpuTuiError(Exception):
    """An error's cause (`message`), the next step (`hint`) and any raw output (`detail`).

    `kind` names the cause, if that is certain. `cli/failure_kinds.py` lists the names.
    """

    exit_status = 1
    kind = ""

    def __init__(self, message: str, hint: str = "", detail: str = "", *, kind: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.detail = detail
        self.kind = kind or self.kind

    def __str__(self) -> str:
        return "\n".join(filter(None, (self.message, self.hint)))


class UsageError(GpuTuiError):
    """The request itself is wrong: nothing was tried."""

    exit_status = 2


class Damaged(GpuTuiError):
    """A file of our own cannot be read."""

    kind = "damaged"


class Mistake(Struct, frozen=True):
    """One thing wrong in a file that a person wrote."""

    key: str
    problem: str

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}" if self.key else self.problem


class InvalidFile(UsageError):
    def __init__(self, source: str, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = tuple(mistakes)
        super().__init__("\n".join(f"{source}: {mistake}" for mistake in self.mistakes))


class Failure(Struct, frozen=True):
    """An error as data, for journals, records and the worker's replies."""

    message: str
    hint: str = ""
    detail: str = ""
    kind: str = ""
    exit_status: int = 1
    scope: str = ""  # what else it proves to be of no use: see `clouds/failures.py`

    @classmethod
    def of(cls, caught: GpuTuiError | OSError) -> "Failure":
        if isinstance(error := explained(caught), Failed):
            return error.failure
        return cls(error.message, error.hint, error.detail, error.kind, error.exit_status)


class Failed(GpuTuiError):
    """An exception that carries a `Failure`."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message, failure.hint, failure.detail, kind=failure.kind)
        self.failure = failure
        self.exit_status = failure.exit_status


_NEXT_STEPS = {
    errno.ENOSPC: "Free some space there.",
    errno.EDQUOT: "Free some space there.",
    errno.EROFS: "Make it writable.",
    errno.EBADF: "Redirect it to a file or to /dev/null.",
}


def explained(error: GpuTuiError | OSError) -> GpuTuiError:
    """Return an `OSError` as an error with the path, cause and next step, and ours as it is."""
    if isinstance(error, GpuTuiError):
        return error
    if not error.filename:
        return GpuTuiError(f"{error.strerror or error}.")
    step = _NEXT_STEPS.get(error.errno or 0, "Check the path and its permissions.")
    return GpuTuiError(f"{error.filename}: {error.strerror}. {step}")


def nearest(value: str, allowed: Iterable[str], cutoff: float = 0.0) -> str | None:
    by_folded = {choice.casefold(): choice for choice in allowed}
    from difflib import get_close_matches  # only a mistake needs it

    matches = get_close_matches(value[:100].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def choices(value: str, allowed: Iterable[str], most: int = 16) -> str:
    """Return a hint that lists the allowed values, and names the one nearest to `value`."""
    options = list(allowed)
    more = f" and {len(options) - most} more" if len(options) > most else ""
    return f"Nearest: {nearest(value, options)}. Allowed: {', '.join(options[:most])}{more}."


def error_text(error: GpuTuiError) -> str:
    """Return an error's cause and next step on one line."""
    return f"{error.message} {error.hint}".strip()


@contextmanager
def reported_to(report: Callable[[str], object]) -> Iterator[None]:
    """Report an expected error and go on, for work whose failure must stop nothing else."""
    try:
        yield
    except (GpuTuiError, OSError) as error:
        report(str(explained(error)))


@contextmanager
def explaining() -> Iterator[None]:
    """Turn an `OSError` into a `GpuTuiError`."""
    try:
        yield
    except OSError as error:
        raise explained(error) from error
