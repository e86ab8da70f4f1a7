"""Themes: small files of named colours, ours and the user's."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from msgspec.structs import asdict
from textual.color import Color, ColorParseError
from textual.theme import BUILTIN_THEMES, Theme

from gpu_tui.base.errors import GpuTuiError, Mistake
from gpu_tui.base.paths import Home, bundled
from gpu_tui.profiles import values as v
from gpu_tui.profiles.config import load_config, save_setting
from gpu_tui.profiles.schema import Key, read_table
from gpu_tui.profiles.toml_in import parse, read_text
from gpu_tui.ui.base_app import BaseApp


def _colour(value: object) -> str:
    try:
        colour = Color.parse(v.text(value))
    except (ColorParseError, ValueError):
        raise v.BadValue(
            f"{v.shown(value)} is not a colour. Allowed: #rrggbb or ansi_red."
        ) from None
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


class ThemedApp(BaseApp):
    """Has only our themes and the user's, and remembers the chosen one in `config.toml`."""

    def __init__(self, home: Home, read_only: bool = False) -> None:
        super().__init__(home, read_only)
        themes, self._theme_problems = load_themes(home)
        few_colours = self.no_color or self.console.color_system == "standard"
        chosen = default = "16-colour" if few_colours else "dark"
        with suppress(GpuTuiError):  # the background sync reads the same file, and reports it
            chosen = load_config(home).theme or default
        if chosen not in themes:
            self._theme_problems.append(GpuTuiError(f"There is no usable theme named {chosen}."))
        built_in = set(self.available_themes)
        for theme in themes.values():
            self.register_theme(theme)
        self.theme = self._remembered_theme = chosen if chosen in themes else default
        self._styled_for = self.theme
        self.stylesheet.set_variables(self.get_css_variables())
        for name in built_in - themes.keys():
            self.unregister_theme(name)

    def get_theme_variable_defaults(self) -> dict[str, str]:
        return {"muted": "gray", "line": "gray"}

    def refresh_css(self, animate: bool = True) -> None:
        """Restyle only if the theme has changed. Textual would also do so at start-up."""
        if self.theme != self._styled_for:
            self._styled_for = self.theme
            super().refresh_css(animate=False)

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, lambda _: self.call_later(self._remember_theme))
        for problem in self._theme_problems:
            self.call_after_refresh(self.tell, str(problem), "warning")

    def _remember_theme(self) -> None:
        if self.theme != self._remembered_theme and not self.read_only:
            self._remembered_theme = self.theme
            save_setting(self.home, "theme", self.theme)


def load_themes(home: Home) -> tuple[dict[str, Theme], list[GpuTuiError]]:
    """Return the themes, and why any were skipped. The user's replace ours of the same name."""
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
    colours = asdict(palette)
    variables = {**defaults, "muted": colours.pop("muted"), "line": colours.pop("border")}
    colours |= dict.fromkeys(("accent", "secondary"), palette.primary)
    return Theme(path.stem, ansi=ansi, surface=palette.background, variables=variables, **colours)
