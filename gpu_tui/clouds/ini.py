"""The INI files in which the clouds' own tools keep credentials and settings."""

from pathlib import Path
from typing import TYPE_CHECKING

from gpu_tui.base.errors import Failed, Failure

if TYPE_CHECKING:
    from configparser import RawConfigParser


def read_ini(*paths: Path) -> "RawConfigParser":
    """Return the files' settings. Later files win, and a missing one is skipped."""
    import configparser  # every command loads this module, and few read credentials

    parser = configparser.RawConfigParser(strict=False)
    for path in paths:
        try:
            parser.read_string(path.read_text())
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, UnicodeDecodeError, configparser.Error) as error:
            # The parser's own message quotes the line, which may hold a secret.
            reason = error.strerror if isinstance(error, OSError) else "it is not an INI file"
            message = f"{path} cannot be read: {reason}."
            raise Failed(Failure(message, "Fix or remove it.", kind="auth")) from None
    return parser


def short_path(path: Path) -> str:
    """Return the path with `~` for the home folder."""
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
