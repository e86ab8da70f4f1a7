"""Themes: small files of named colours, ours and the user's."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from textual.color import Color, ColorParseError
from textual.theme import BUILTIN_THEMES, Theme

from gpu_tui.base.errors import GpuTuiError, Mistake
from gpu_tui.base.paths import Home, bundled
from gpu_tui.profiles import values as v
from gpu_tui.profiles.schema import Key, read_table
from gpu_tui.profiles.toml_in import parse, read_text


def _colour(value: object) -> str:
    try:
        colour = Color.parse(v.text(value))
    except (ColorParseError, ValueError):
        raise v.BadValue(f"{v.shown(value)} is no colour. Allowed: #rrggbb or ansi_red.") from None
    return v.text(value) if colour.ansi is not None else colour.hex6


Colour = Annotated[str, Key("A colour, as #rrggbb.", _colour, required=True)]


class Palette(Struct, frozen=True):
    dark: Annotated[bool, Key("Whether the background is dark.", v.boolean)] = True
    background: Colour = ""
    panel: Colour = ""
    foreground: Colour = ""
    muted: Colour = ""
    border: Colour = ""
    primary: Colour = ""
    success: Colour = ""
    warning: Colour = ""
    error: Colour = ""


def load_themes(home: Home) -> tuple[dict[str, Theme], list[GpuTuiError]]:
    """A theme of the user's replaces one of ours of the same name. A broken one is skipped."""
    themes, problems = {}, []
    for folder in (bundled("themes"), home.themes):
        for path in sorted(folder.glob("*.toml")):
            try:
                themes[path.stem] = _load(path)
            except GpuTuiError as problem:
                problems.append(problem)
    return themes, problems


def _load(path: Path) -> Theme:
    mistakes: list[Mistake] = []
    palette = read_table(Palette, parse(read_text(path), path), mistakes)
    if not re.fullmatch(r"[A-Za-z0-9_-]+", path.stem):
        mistakes.append(Mistake("", "its name may hold only letters, digits, - and _."))
    if mistakes:
        raise GpuTuiError(f"The theme {path.stem} is skipped. {mistakes[0]}", f"See {path}.")
    ansi = palette.background.startswith("ansi_")
    defaults = BUILTIN_THEMES["ansi-dark"].variables if ansi else {}
    return Theme(
        path.stem,
        primary=palette.primary,
        accent=palette.primary,
        secondary=palette.primary,
        success=palette.success,
        warning=palette.warning,
        error=palette.error,
        foreground=palette.foreground,
        background=palette.background,
        surface=palette.background,
        panel=palette.panel,
        dark=palette.dark,
        ansi=ansi,
        variables={**defaults, "muted": palette.muted, "line": palette.border},
    )
