"""The list of a field's choices, with a filter above it and the fleet's price beside each."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Input

from gpu_tui.profiles import forms
from gpu_tui.profiles.model import ANY
from gpu_tui.ui.screens.profile_form.choices import REPLACES, Choice, choices_for, takes_any_text
from gpu_tui.ui.screens.profile_form.defaults import defaults
from gpu_tui.ui.screens.profile_form.draft import KEYS, Draft, Outcome, Texts, entries, field_of
from gpu_tui.ui.screens.profile_form.evaluator import Edits, Evaluator
from gpu_tui.ui.screens.profile_form.summary import price_range, short_value
from gpu_tui.ui.widgets.table import Column, Row, Table, matches

_EMPTY = Choice("")
_TYPED = "As typed"
_NO_DEFAULT = ("provider", "kind", "location", "node.gpu")


class _Filter(Input):
    leaves_space = False  # to the screen, for marking

    def check_consume_key(self, key: str, character: str | None) -> bool:
        is_mark = key == "space" and self.leaves_space
        return not is_mark and super().check_consume_key(key, character)


class _Choices(Table):
    def allow_focus(self) -> bool:
        return False  # the filter keeps it, and the screen passes the arrow keys on


class Picker(Vertical):
    """It changes no field itself: `edits` says what choosing now would change."""

    def __init__(self, draft: Draft, evaluator: Evaluator) -> None:
        super().__init__(id="picker", classes="boxed frame")
        self._draft, self._evaluator = draft, evaluator
        self.filter = _Filter(compact=True, id="search-input", select_on_focus=False)
        self.filter.cursor_blink = False
        self.table = _Choices()
        self.table.can_focus = True  # which keeps a column for the scrollbar
        self.path = ""  # of the field that it is open for
        self.marks: list[str] = []  # in the order of marking, which a search can follow
        self._texts: Texts = {}
        self._choices: list[Choice] = []
        self._shown: list[Choice] = []
        self._cells: dict[Choice, tuple[str, str, bool]] = {}

    def compose(self) -> ComposeResult:
        yield self.filter
        yield self.table

    @property
    def takes_several(self) -> bool:
        return bool(self.path) and KEYS[self.path].entry in ("list", "choices")

    @property
    def current(self) -> Choice | None:
        return self._shown[self.table.cursor] if self._shown else None

    def open(self, path: str, texts: Texts) -> None:
        self.path, self._texts, self._cells = path, texts, {}
        offered = choices_for(path, texts, self._draft.context)
        spelt = {choice.value.casefold(): choice.value for choice in offered}
        written = [
            *dict.fromkeys(spelt.get(each.casefold(), each) for each in entries(texts, path))
        ]
        own = [Choice(each, "In the form now") for each in written if each.casefold() not in spelt]
        self._choices = [*([] if path in _NO_DEFAULT else [_EMPTY]), *own, *offered]
        self.marks = written if len(written) > 1 else []
        with self.filter.prevent(Input.Changed):
            self.filter.value = ""
        is_open = takes_any_text(path)
        self.filter.placeholder = "Type to filter" + (", or a value of your own" if is_open else "")
        self.table.when_empty = "Nothing matches."
        self._shown = self._choices
        self.redraw(at=written[0] if written else self._choices[0].value)

    def refilter(self) -> None:
        """Show what matches the filter, with the cursor on the best match."""
        typed = self.filter.value.strip()
        self._shown = [each for each in self._choices if matches(typed, self._searched(each))]
        exact = [each for each in self._shown if each.value.casefold() == typed.casefold()]
        by_name = [each for each in self._shown if matches(typed, each.value)]
        if typed and not exact and takes_any_text(self.path):
            self._shown.append(Choice(typed, _TYPED))
        best = next(iter(exact or by_name or self._shown), None)
        self.redraw(at=best.value if best and typed else None)

    @staticmethod
    def _searched(choice: Choice) -> str:
        return f"{choice.value or 'default'} {choice.about} {choice.area}"

    def toggle_mark(self) -> None:
        if not (choice := self.current) or not choice.value:
            self.marks = []
        elif choice.value in self.marks:
            self.marks.remove(choice.value)
        else:  # `any` holds all the others
            kept = [] if choice.value == ANY else [each for each in self.marks if each != ANY]
            self.marks = [*kept, choice.value]
            if choice not in self._choices:
                self._choices = [*self._choices, choice]
        self.filter.select_all()  # so that the next letter starts another filter
        self.redraw()

    @property
    def edits(self) -> Edits | None:
        """The marked values, or else the cursor's. None if there is neither."""
        if self.marks:
            return self._edits(self.marks)
        return self._edits_of(self.current) if self.current else None

    def _edits(self, values: list[str]) -> Edits:
        if values == [""]:
            return ((self.path, ""),)
        text = forms.as_text(values if self.takes_several else values[0], KEYS[self.path])
        other = REPLACES.get(self.path)
        is_replaced = other and self._texts[other] and text != "false"
        return ((self.path, text), *([(other, "")] if other and is_replaced else []))

    def _edits_of(self, choice: Choice) -> Edits:
        return (*self._edits([choice.value]), *choice.sets)

    def _priced_as(self, choice: Choice) -> Edits:
        return (*self._edits_of(choice), *choice.needs)

    @property
    def wanted(self) -> list[Edits]:
        """What is to be priced, from the cursor outward."""
        cursor = self.table.cursor
        nearest = sorted(range(len(self._shown)), key=lambda index: abs(index - cursor))
        chosen = [self.edits] if self.edits else []
        return [*chosen, *(self._priced_as(self._shown[index]) for index in nearest)]

    def redraw(self, at: str | None = None) -> None:
        columns = [Column(self.path.rpartition(".")[2], least=38), Column("", least=16)]
        if not self.path.startswith("access."):
            columns.append(Column("Fleet, per hour", right=True))
        rows = [self._row(choice, len(columns)) for choice in self._shown]
        self.table.marked = set(self.marks)
        self.table.fill(columns, rows, at)
        marked = f", {len(self.marks)} marked" if self.marks else ""
        self.border_title = Content(f"Choose {self.path}{marked}")
        self.follow_cursor()

    def follow_cursor(self) -> None:
        """Let Space mark, except in a value that is being typed, such as a path."""
        is_typing = self.current is not None and self.current.about == _TYPED
        self.filter.leaves_space = self.takes_several and not is_typing

    def _row(self, choice: Choice, width: int) -> Row:
        if choice not in self._cells:
            if outcome := self._evaluator.outcome(self._priced_as(choice)):
                self._cells[choice] = self._describe(choice, outcome)
        about, price, fits = self._cells.get(choice, (choice.about, "…", not choice.needs))
        cells = (short_value(choice.value) or "(default)", about, price)
        return Row(choice.value, cells[:width], tone="" if fits else "muted")

    def _describe(self, choice: Choice, outcome: Outcome) -> tuple[str, str, bool]:
        """Return a row's note and price, and whether it can be deployed as the form stands."""
        if outcome.spec:
            default = "" if choice.value else defaults(self._draft, outcome)[self.path]
            return short_value(default) or choice.about, price_range(outcome), not choice.needs
        fields = list(dict.fromkeys(map(field_of, outcome.mistakes)))
        if self.path in fields:
            return "Not allowed" if choice.about != _TYPED else f"{_TYPED}; not allowed", "-", False
        as_it_is = self._evaluator.outcome() or Outcome()
        caused = [each for each in fields if each not in map(field_of, as_it_is.mistakes)]
        notes = (choice.about, f"change {caused[0]} too" if caused else "")
        return "; ".join(filter(None, notes)), "-", not (caused or choice.needs)
