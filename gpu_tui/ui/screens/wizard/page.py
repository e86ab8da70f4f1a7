"""One question at a time, with the price under it."""

from typing import Generic, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import Input

from gpu_tui.base.errors import InvalidFile, Mistake, UsageError
from gpu_tui.base.files import write_atomically
from gpu_tui.fleets.saved import free_path
from gpu_tui.profiles.ssh_keys import make_default_key
from gpu_tui.ui.dialogs import confirmed
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.screens.wizard import questions
from gpu_tui.ui.screens.wizard.draft import MAKE_KEY, Draft
from gpu_tui.ui.screens.wizard.price_pane import PricePane, refusal_quote
from gpu_tui.ui.screens.wizard.steps import step_lines
from gpu_tui.ui.widgets.field import Field, line_input
from gpu_tui.ui.widgets.table import Table, filtered
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

AnyDraft = TypeVar("AnyDraft", bound=Draft)
_SIDE_WIDTH = 46
_STEPS_FROM = 190  # the terminal's columns that leave room for the list of steps


class WizardPage(Page, Generic[AnyDraft]):
    BINDINGS = [
        Binding("enter", "next", "next", tooltip="Accept this answer", priority=True),
        Binding("slash", "search", "filter", tooltip="Filter the choices"),
        Binding(
            "tab", "ask_all", "change", tooltip="Set retry time, allowed addresses and SSH key"
        ),
        Binding("tab", "app.focus_next", show=False),
        Binding("down", "turn(1)", "Next field", show=False),
        Binding("up", "turn(-1)", "Previous field", show=False),
    ]
    FIRST_ANSWERS: frozenset[str] = frozenset()  # too few to ask before losing them

    def __init__(self, draft: AnyDraft, step: int = 0) -> None:
        super().__init__()
        self._draft, self._step = draft, step
        self._has_moved = False
        self._question = questions.question(self._draft, self._names[self._step])
        self._text = TextPane(id="question", classes="plain fitted")
        self._table = Table(classes="boxed")
        self._table.styles.width = "1fr"
        self._table.when_empty = "Nothing matches."
        # Two fields serve every question, so that no key typed ahead finds one not yet mounted.
        self._inputs = [line_input(), line_input()]
        self._fields = [Field("", entry) for entry in self._inputs]
        self._notes = TextPane(id="notes", classes="plain")
        self._form = Vertical(*self._fields, self._notes, id="form", classes="boxed")
        self._price = PricePane(id="quote", classes="boxed")
        self._toml = TextPane(id="draft", classes="boxed", title="The profile so far")
        self._steps = TextPane(classes="boxed", title="Steps")
        self._steps.styles.width = self._toml.styles.width = _SIDE_WIDTH
        self._steps.display = self.app.size.width >= _STEPS_FROM
        self._price.can_focus = self._toml.can_focus = self._steps.can_focus = False
        self._said: dict[str, str] = {}  # each answer, as the list of steps shows it

    @property
    def _names(self) -> list[str]:
        return list(questions.names(self._draft))

    def body(self) -> ComposeResult:
        yield self._text
        yield Horizontal(self._steps, self._table, self._form, self._toml, id="answers")
        yield self._price

    def on_mount(self) -> None:
        self._ask()

    def on_resize(self) -> None:
        self._steps.display = self.app.size.width >= _STEPS_FROM

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        applies = {
            "search": bool(self._question.rows),
            "turn": len(self._question.fields) > 1,
            "ask_all": self._question.name == "name" and self._draft.kind != "servers",
        }
        return applies.get(action, True)

    def _answer_text(self) -> str:
        asked, table = self._question, self._table
        if asked.fields:
            return " to ".join(self._draft.typed(name) for name, _, _ in asked.fields)
        marked = [row for row in asked.rows if row.key in table.marked]
        if len(marked) > 1:
            return f"{len(marked)} marked"
        row = marked[0] if marked else table.current
        return " ".join(row.cells[: asked.answer_cells]) if row else ""

    def _go_to(self, step: int, said: str = "") -> None:
        self._said[self._question.name] = said or self._answer_text()
        self._step = step
        self._ask()

    def _ask(self) -> None:
        draft = self._draft
        asked = self._question = questions.question(draft, self._names[self._step])
        self.search, self._has_moved = "", False
        self.query("#search").remove()
        self._text.show(paragraphs(asked.text, "bold"))
        self._table.display, self._form.display = bool(asked.rows), not asked.rows
        at = asked.rows[0].key if asked.rows and asked.chosen is None else asked.chosen
        self._table.fill(asked.columns, asked.rows, at)
        for index, (field, entry) in enumerate(zip(self._fields, self._inputs, strict=True)):
            field.display = index < len(asked.fields)
            if field.display:
                name, label, _ = asked.fields[index]
                field.relabel(label)
                with entry.prevent(Input.Changed):
                    entry.value = draft.typed(name)
                entry.select_all()
        self.set_focus(self._inputs[0] if asked.fields else self._table if asked.rows else None)
        self._read_answer()
        if self._step and draft.clouds:
            self.app.warm_worker(draft.clouds[0].name)

    def _record(self, settled: bool) -> None:
        """Put the answer into the draft.

        A default counts only once `settled`, so until then it follows the earlier answers.
        """
        asked, draft = self._question, self._draft
        if asked.rows and (row := self._table.current):
            self._has_moved |= row.key != asked.chosen
            if self._has_moved or settled:
                draft.answers[asked.name] = row.key
        for (name, _, _), entry in zip(asked.fields, self._inputs, strict=False):
            if entry.value != draft.typed(name):
                draft.answers[name] = entry.value

    def _read_answer(self, settled: bool = False) -> list[Mistake]:
        """Record the answer, show its price, and return this question's mistakes."""
        self._record(settled)
        asked, draft = self._question, self._draft
        mistakes = self._show_draft()
        own = []
        for (name, _, key), field in zip(asked.fields, self._fields, strict=False):
            found = [m for m in mistakes if m.key.startswith(key)] + self._unanswered(name, key)
            untouched = not settled and not draft.typed(name) and name not in draft.answers
            field.show_mistake(found[0].problem if found and not untouched else "")
            own += found
        self.heading = f"New fleet, step {self._step + 1} of {len(self._names)}"
        self._steps.show(step_lines(self._names, self._step, self._said))
        self.update_bars()
        return own

    def _unanswered(self, name: str, key: str) -> list[Mistake]:
        if not (self._draft.typed(name).strip() or self._question.optional):
            return [Mistake(key, "This needs an answer.")]
        try:
            if name == "name":
                free_path(self.app.fleets, self._draft.typed(name))
        except UsageError as error:
            return [Mistake(key, error.message)]
        return []

    def _show_draft(self) -> list[Mistake]:
        """Show the profile, its price and the question's notes. Return the profile's mistakes."""
        asked, draft = self._question, self._draft
        notes = paragraphs(asked.refusal, "warning") + paragraphs(asked.note, "muted")
        mistakes: list[Mistake] = []
        try:
            text = draft.text()
            self._toml.show(paragraphs(text))
            notes += questions.notes(draft, asked.name)
            self._show_price(text)
        except InvalidFile as error:
            self._show_refusal(error)
            mistakes += error.mistakes
        self._notes.show(notes)
        return mistakes

    def _show_price(self, text: str) -> None:
        """Show the price of the profile with this text, or raise `InvalidFile`."""
        raise NotImplementedError

    def _show_refusal(self, error: InvalidFile) -> None:
        self._price.quote(refusal_quote(error))

    def on_table_highlighted(self) -> None:
        self._read_answer()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input in self._inputs:
            self._read_answer()

    def _enter_keeps_filter(self) -> bool:
        return False

    async def action_search(self) -> None:
        await super().action_search()
        if not self._enter_keeps_filter():
            hint = "enter takes the row, tab keeps it, esc clears it"
            self.query_one("#search-input", Input).placeholder = hint

    def searched(self) -> None:
        self._table.fill(self._question.columns, filtered(self.search, self._question.rows))

    def action_back(self) -> None:
        if self.query("#search"):
            self.close_search()
        elif self._step:
            self._go_to(self._step - 1)
        else:
            self._leave()

    @flow
    async def _leave(self) -> None:
        has_answers = self._draft.answers.keys() - self.FIRST_ANSWERS
        if not has_answers or await confirmed(self.app, "Leave, and lose the answers?"):
            await self.app.pop_screen()

    def _has_answer(self) -> bool:
        return bool(self._question.fields or self._table.current)

    def action_next(self) -> None:
        asked, focused = self._question, self.focused
        if len(asked.fields) > 1 and focused is self._inputs[0]:
            self.set_focus(self._inputs[1])
        elif self._enter_keeps_filter() and focused and focused.id == "search-input":
            self.set_focus(self._table)
        elif not self._has_answer() or self._read_answer(settled=True):
            self.app.bell()
        elif asked.name == "name":
            self._finish()
        else:
            if asked.name == "key" and self._draft.answers["key"] == MAKE_KEY:
                self._make_key()
            self._go_to(self._step + 1)

    def action_ask_all(self) -> None:
        self._draft.asks_all = True
        self._go_to(self._names.index("wait"))

    @flow
    async def _make_key(self) -> None:
        self.app.tell(f"Made {make_default_key()}")

    @flow
    async def _finish(self) -> None:
        app, name = self.app, self._draft.typed("name").strip()
        if not self.is_current:  # Enter, pressed twice
            return
        self._draft.profile()
        write_atomically(free_path(app.fleets, name), self._draft.text())
        while len(app.screen_stack) > 1:
            app.pop_screen()
        await app.run_flow("up", app.fleets.find(name))
        await app.reload(select=name)
