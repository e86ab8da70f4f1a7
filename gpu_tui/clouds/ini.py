"""The INI files in which the clouds' own tools keep credentials and settings."""

import configparser
from pathlib import Path

from gpu_tui.base.errors import Failed, Failure


def read_ini(*paths: Path) -> configparser.RawConfigParser:
    """Later files win, and a missing one is skipped."""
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
            raise Failed(Failure(message, "Mend or remove it.", kind="auth")) from None
    return parser


def short_path(path: Path) -> str:
    """Return the path with `~` for the home folder."""
    return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)
