"""A form over every key of a profile, with pickers, and with the price in view."""

from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widgets import Input

from gpu_tui.base.errors import UsageError
from gpu_tui.base.text import pluralize
from gpu_tui.fleets import saved
from gpu_tui.fleets.overview import Fleet
from gpu_tui.profiles import forms, toml_in
from gpu_tui.profiles.toml_out import edited, rewrite
from gpu_tui.ui.dialogs import confirmed
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.screens.profile_form import summary
from gpu_tui.ui.screens.profile_form.choices import has_picker
from gpu_tui.ui.screens.profile_form.defaults import defaults
from gpu_tui.ui.screens.profile_form.draft import KEYS, Draft, Outcome, Texts, field_of
from gpu_tui.ui.screens.profile_form.evaluator import Evaluator
from gpu_tui.ui.screens.profile_form.fields import Fields
from gpu_tui.ui.screens.profile_form.picker import Picker
from gpu_tui.ui.widgets.lines import Line, one_line
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

_WIDE = 150
_FORM_ACTIONS = ("save", "as_text", "turn", "turn_table")


class EditorPage(Page):
    CSS_PATH = "profile_form/form.tcss"
    AUTO_FOCUS = "#fields > Input"
    BINDINGS = [
        Binding("enter", "pick", "choose", tooltip="List this field's choices", priority=True),
        Binding(
            "enter", "take", "take", tooltip="Choose the marked rows, or this one", priority=True
        ),
        Binding("space", "mark", "mark", tooltip="Mark this row, to choose several", priority=True),
        Binding("tab", "mark_typed", "Mark this row, even if it is typed text", show=False),
        Binding("ctrl+x", "unmark", "unmark all", priority=True),
        Binding("ctrl+s", "save", "save", tooltip="Save the profile"),
        Binding("ctrl+r", "save(True)", "save and review", tooltip="Save, and review the change"),
        Binding("ctrl+o", "as_text", "$EDITOR", tooltip="Open the file in $EDITOR"),
        Binding("down,tab", "turn(1)", "Next field", show=False),
        Binding("up,shift+tab", "turn(-1)", "Previous field", show=False),
        Binding("pagedown", "turn_table(1)", "Next table", show=False, priority=True),
        Binding("pageup", "turn_table(-1)", "Previous table", show=False, priority=True),
        Binding("down,tab", "move(1)", "Next row", show=False),
        Binding("up,shift+tab", "move(-1)", "Previous row", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False, priority=True),
        Binding("pageup", "page(-1)", "Page up", show=False, priority=True),
    ]

    def __init__(self, fleet: Fleet, text: str) -> None:
        super().__init__()
        app = self.app
        self.heading = f"Edit {fleet.name}"
        self._fleet = fleet
        path = fleet.path or saved.saved_path(app.fleets, fleet.name)
        self._draft = Draft(fleet.name, path, text, app.fleets.context(fleet.record.binding_spec))
        self._evaluator = Evaluator(app, self._draft, self._show_outcomes)
        self._fields = Fields(self._draft.initial)
        self._picker = Picker(self._draft, self._evaluator)
        self._help = TextPane(id="field-help", classes="plain")
        self._file = TextPane(id="file", classes="boxed", title="The file, as it will be saved")
        self._price = TextPane(id="form-price", classes="boxed", title="Price")
        self._file.can_focus = self._price.can_focus = False
        self._panes = Container(
            Vertical(self._fields, self._help, id="editor-main"),
            Vertical(self._picker, self._file, self._price, id="editor-side"),
            id="editor",
        )
        self._panes.set_class(app.size.width >= _WIDE, "wide")
        self._outcome = Outcome()  # the form's last known one
        self._defaults: Texts = {}
        self._texts_in_file: Texts = {}

    @property
    def has_unsaved_work(self) -> bool:
        return self._fields.texts != self._draft.initial

    def body(self) -> ComposeResult:
        yield self._panes

    def on_mount(self) -> None:
        self._show_outcomes()
        if self._fleet.spec:
            self.app.warm_worker(self._fleet.spec.profile.provider)

    def on_unmount(self) -> None:
        self._evaluator.stop()

    def on_resize(self) -> None:
        self._panes.set_class(self.app.size.width >= _WIDE, "wide")
        self.call_after_refresh(self._show_outcomes)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        picker = self._picker
        applies = {
            **dict.fromkeys(_FORM_ACTIONS, not picker.path),
            **dict.fromkeys(("take", "move", "page"), bool(picker.path)),
            "pick": not picker.path and has_picker(self._fields.path),
            **dict.fromkeys(("mark", "mark_typed"), picker.takes_several),
            "unmark": bool(picker.path and picker.marks),
        }
        return applies[action] if action in applies else super().check_action(action, parameters)

    def action_turn(self, step: int) -> None:
        self._fields.step(step)

    def action_turn_table(self, step: int) -> None:
        self._fields.step_table(step)

    def on_input_submitted(self) -> None:
        self._fields.step(1)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is not self._picker.filter:
            self._fields.redraw()
        elif self._picker.path:
            self._picker.refilter()
        self._ask()

    def on_text_area_changed(self) -> None:
        self._fields.redraw()
        self._ask()

    def on_fields_moved(self) -> None:
        self._ask()

    def on_descendant_focus(self) -> None:
        if self._picker.path and self.focused is self._fields.entry:  # a click beside the picker
            self._close_picker()
            self._ask()

    def action_pick(self) -> None:
        self._evaluator.want(texts := self._fields.texts)
        self._picker.open(self._fields.path, texts)
        self._panes.add_class("picking")
        self.set_focus(self._picker.filter, scroll_visible=False)
        self._ask()

    def action_move(self, rows: int) -> None:
        self._picker.table.action_move(rows)

    def action_page(self, pages: int) -> None:
        self._picker.table.action_page(pages)

    def on_table_highlighted(self) -> None:
        self._picker.follow_cursor()
        self._ask()

    def action_mark(self) -> None:
        self._picker.toggle_mark()
        self._ask()

    action_mark_typed = action_mark  # an action of its own, so that the key bar names Space

    def action_unmark(self) -> None:
        self._picker.marks = []
        self._picker.redraw()
        self._ask()

    def action_take(self) -> None:
        if edits := self._picker.edits:
            self._close_picker()
            self._fields.go_to(self._fields.path, dict(edits))
        else:
            self.app.bell()

    def _close_picker(self) -> None:
        self._picker.path = ""
        self._panes.remove_class("picking")

    def _ask(self) -> None:
        """Have all that is in view worked out, and show what is known already."""
        self._evaluator.want(self._fields.texts, self._picker.wanted if self._picker.path else ())
        self._show_help()
        self._show_price()
        self.update_bars()

    def _show_outcomes(self) -> None:
        if (outcome := self._evaluator.outcome()) and outcome is not self._outcome:
            self._outcome, self._defaults = outcome, defaults(self._draft, outcome)
            beside = {field_of(each): each.problem for each in reversed(outcome.mistakes)}
            self._fields.annotate(self._defaults, beside)
        if self._picker.path:
            self._picker.redraw()
        self._show_help()
        self._show_price()
        self._show_file()

    def _show_help(self) -> None:
        path = self._fields.path
        key, default = KEYS[path], self._defaults.get(path, "")
        text = key.help
        if len(default) > 45 and not self._fields.texts[path]:  # its field cannot hold it all
            text = f"Default: {default}"
        elif typed := forms.example(key):
            text += f" Type: {typed}"
        self._help.show(paragraphs(text, "muted"))

    def _show_price(self) -> None:
        is_picking = bool(self._picker.path)
        outcome = self._evaluator.outcome((is_picking and self._picker.edits) or ())
        if not outcome:  # the last price stays, greyed, so that nothing jumps
            title, lines = "Calculating…", paragraphs(self._price.text, "muted")
        elif outcome.spec:
            deployed, is_wide = self._draft.context.deployed, self._panes.has_class("wide")
            title, quoted = summary.quote(outcome, self._fleet.cost, deployed, is_wide)
            lines = list(quoted)
        else:
            title, lines = "No price", self._mistake_lines(outcome, is_picking)
        self._price.border_title = title
        self._price.show(lines)

    def _mistake_lines(self, outcome: Outcome, is_picking: bool) -> list[Line]:
        """Return the mistakes that are out of view, and only the keys of those in view."""
        marked = [] if is_picking else self._fields.mistakes_in_view
        lines = paragraphs(f"Correct {', '.join(marked)} first." if marked else "", "warning")
        for mistake in outcome.mistakes:
            if field_of(mistake) not in marked:
                hint = "" if field_of(mistake) in KEYS else " (^o opens the file)"
                lines.append([(f"✗ {mistake}{hint}", "error")])
        return lines

    def _show_file(self) -> None:
        """Name the file, count its changes, and on a wide terminal show them."""
        texts, draft = self._fields.texts, self._draft
        note = "Linked file " if self._fleet.linked_to else "" if self._fleet.path else "New file "
        room = (self._fields.size.width or self.app.size.width - 2) - len(note) - 4
        self._fields.border_title = Content(note + _shortened(draft.path, room))
        count = sum(text != draft.initial[path] for path, text in texts.items())
        unsaved = f"* {pluralize(count, 'unsaved change')}"
        self._fields.border_subtitle = unsaved if count else "Defaults are in (brackets)"
        if self._panes.has_class("wide") and texts != self._texts_in_file:
            self._texts_in_file = texts
            self._file.show(lines := summary.file_lines(draft, texts))
            first = next((index for index, line in enumerate(lines) if line[0][1]), 0)
            self._file.scroll_to(y=first - 3, animate=False, force=True)

    @flow
    async def action_save(self, then_review: bool = False) -> None:
        app, draft = self.app, self._draft
        if self._fleet.linked_to and not draft.path.exists():  # as after a change of branch
            if not await confirmed(app, f"{draft.path} is gone. Write it again?"):
                return
        texts, on_disk = self._fields.texts, draft.text
        # Read again after each answer, since the file can change while the question is open.
        while draft.path.exists() and (latest := toml_in.read_text(draft.path)) != on_disk:
            question = "The file was changed on disk meanwhile. Put your changes on top of those?"
            if both := draft.changed_on_both_sides(texts, latest):
                question += f" Yours replace theirs in {', '.join(both)}."
            if not await confirmed(app, question):
                return
            on_disk = latest
        if mistakes := draft.evaluate(texts, on_disk).mistakes:
            raise UsageError("Not saved: the profile has mistakes.", "\n".join(map(str, mistakes)))
        if self.has_unsaved_work or not draft.path.exists():
            rewrite(draft.path, edited(on_disk, draft.changes(texts)[0]))
        await app.pop_screen()
        await app.reload()
        if then_review:
            await app.run_flow("up", app.fleets.find(self._fleet.name))

    async def _may_leave(self) -> bool:
        question = "Leave, and lose the unsaved changes?"
        return not self.has_unsaved_work or await confirmed(self.app, question)

    def action_back(self) -> None:
        if self._picker.path:
            self._close_picker()
            self._fields.go_to(self._fields.path)
        else:
            self._leave()

    @flow
    async def _leave(self) -> None:
        if await self._may_leave():
            await self.app.pop_screen()

    @flow
    async def action_as_text(self) -> None:
        app = self.app
        if await self._may_leave():
            await app.pop_screen()
            await app.run_flow("edit_as_text", self._fleet)


def _shortened(path: Path, room: int) -> str:
    """Return a path with ~ for the home folder, cut at its start if it is too long."""
    if path.is_relative_to(Path.home()):
        path = "~" / path.relative_to(Path.home())
    text = one_line(str(path))
    return text if len(text) <= room else "…" + text[-max(1, room - 1) :]
