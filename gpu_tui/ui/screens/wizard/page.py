"""One question at a time, with the price under it."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import Input

from gpu_tui.base.errors import GpuTuiError, InvalidFile, Mistake, UsageError
from gpu_tui.base.files import write_atomically
from gpu_tui.base.threads import in_background
from gpu_tui.catalog.offers import Offer
from gpu_tui.clouds.cloud import AdoptsServers
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.fleets.saved import free_path
from gpu_tui.planning.resolve import outline
from gpu_tui.profiles.ssh_keys import default_key_files, make_default_key
from gpu_tui.ui.dialogs import Chooser, confirmed
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.screens.wizard import questions
from gpu_tui.ui.screens.wizard.draft import SAMPLE, Draft
from gpu_tui.ui.widgets.field import Field, line_input
from gpu_tui.ui.widgets.price import price_lines
from gpu_tui.ui.widgets.table import Column, Row, Table, matches
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs


class WizardPage(Page):
    BINDINGS = [
        Binding("enter", "next", "next", tooltip="Take this answer", priority=True),
        Binding("slash", "search", "filter", tooltip="Filter the choices"),
        Binding("ctrl+r", "pick_rented", "my servers", tooltip="Pick from your Robot account"),
        Binding("down", "turn(1)", "Next field", show=False),
        Binding("up", "turn(-1)", "Previous field", show=False),
    ]

    def __init__(self, offer: Offer | None = None) -> None:
        super().__init__()
        self._draft = Draft(self.app.fleets)
        if offer:
            self._draft.start_from(offer)
        self._step = 1 if offer else 0
        self._has_moved = False
        self._question = questions.question(self._draft, self._names[self._step])
        self._text = TextPane(id="question", classes="plain fitted")
        self._table = Table(classes="boxed")
        self._table.when_empty = "Nothing matches."
        # Two fields serve every question, so that no key typed ahead finds one not yet mounted.
        self._inputs = [line_input(), line_input()]
        self._fields = [Field("", entry) for entry in self._inputs]
        self._form = Vertical(*self._fields, id="form", classes="boxed")
        self._price = TextPane(id="price", classes="boxed")
        self._toml = TextPane(id="draft", classes="boxed", title="The profile so far")
        self._price.can_focus = self._toml.can_focus = False

    @property
    def _names(self) -> list[str]:
        return list(questions.names(self._draft))

    def body(self) -> ComposeResult:
        yield self._text
        yield Horizontal(self._table, self._form, self._toml, id="answers")
        yield self._price

    def on_mount(self) -> None:
        self._ask()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        applies = {
            "search": bool(self._question.rows),
            "turn": len(self._question.fields) > 1,
            "pick_rented": self._question.name == "servers",
        }
        return applies.get(action, True)

    def _ask(self) -> None:
        draft = self._draft
        asked = self._question = questions.question(draft, self._names[self._step])
        self.search, self._has_moved = "", False
        self.query("#search").remove()
        self._text.show(paragraphs(asked.text, "bold"))
        self._table.display, self._form.display = bool(asked.rows), bool(asked.fields)
        if asked.rows:
            at = asked.rows[0].key if asked.chosen is None else asked.chosen
            self._table.fill(asked.columns, asked.rows, at)
        for index, (field, entry) in enumerate(zip(self._fields, self._inputs, strict=True)):
            field.display = index < len(asked.fields)
            if field.display:
                name, label, _ = asked.fields[index]
                field.relabel(label)
                with entry.prevent(Input.Changed):
                    entry.value = draft.typed(name)
                entry.select_all()
        self.set_focus(self._inputs[0] if asked.fields else self._table)
        self._read_answer()
        if self._step:
            self.app.warm_worker(draft.cloud.name)

    def _read_answer(self, settled: bool = False) -> list[Mistake]:
        """Put the answer into the draft, show its price, and return this question's mistakes.
        A default counts only once `settled`, so until then it follows the earlier answers."""
        asked, draft = self._question, self._draft
        if asked.rows and (row := self._table.current):
            self._has_moved |= row.key != asked.chosen
            if self._has_moved or settled:
                draft.answers[asked.name] = row.key
        for (name, _, _), entry in zip(asked.fields, self._inputs, strict=False):
            if entry.value != draft.typed(name):
                draft.answers[name] = entry.value
        mistakes = self._show_price()
        own = []
        for (name, _, key), field in zip(asked.fields, self._fields, strict=False):
            found = [m for m in mistakes if m.key.startswith(key)] + self._unanswered(name, key)
            untouched = not settled and not draft.typed(name) and name not in draft.answers
            field.show_mistake(found[0].problem if found and not untouched else "")
            own += found
        self.heading = f"New fleet, step {self._step + 1} of {len(self._names)}"
        self.update_bars()
        return own

    def _unanswered(self, name: str, key: str) -> list[Mistake]:
        if not self._draft.typed(name).strip():
            return [Mistake(key, "This needs an answer.")]
        try:
            if name == "name":
                free_path(self.app.fleets, self._draft.typed(name))
        except UsageError as error:
            return [Mistake(key, error.message)]
        return []

    def _show_price(self) -> list[Mistake]:
        try:
            self._toml.show(paragraphs(self._draft.text()))
            spec = outline(self._draft.profile(), self.app.fleets.context())
        except InvalidFile as error:
            waits = self._draft.kind == "servers" and not self._draft.typed("servers")
            self._price.border_title = "Price"
            mistakes = "\n".join(map(str, error.mistakes))
            text = "It is shown once the servers are given." if waits else mistakes
            self._price.show(paragraphs(text, "muted"))
            return list(error.mistakes)
        where = f" of {spec.gpus}, {spec.offer.machine}, {spec.location}" if spec.location else ""
        self._price.border_title = f"Price{where}"
        self._price.show(price_lines(cloud_of(spec).cost(spec)))
        return []

    def on_table_highlighted(self) -> None:
        self._read_answer()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input in self._inputs:
            self._read_answer()

    def searched(self) -> None:
        rows = [row for row in self._question.rows if matches(self.search, " ".join(row.cells))]
        self._table.fill(self._question.columns, rows)

    def action_back(self) -> None:
        if self.query("#search"):
            self.close_search()
        elif self._step:
            self._step -= 1
            self._ask()
        else:
            self._leave()

    @flow
    async def _leave(self) -> None:
        has_answers = self._draft.answers.keys() - {"provider", SAMPLE}
        if not has_answers or await confirmed(self.app, "Leave, and lose the answers?"):
            await self.app.pop_screen()

    def action_next(self) -> None:
        asked = self._question
        if len(asked.fields) > 1 and self.focused is self._inputs[0]:
            self.set_focus(self._inputs[1])
        elif (asked.rows and not self._table.current) or self._read_answer(settled=True):
            self.app.bell()
        elif asked.name == "name":
            self._finish()
        else:
            if asked.name == "key" and self._draft.answers["key"] and not default_key_files():
                self._make_key()
            self._step += 1
            self._ask()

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

    @flow
    async def action_pick_rented(self) -> None:
        if self.app.home.sandbox:
            raise GpuTuiError("The sandbox reads no real account.", "Type any address.")
        cloud = self._draft.cloud
        assert isinstance(cloud, AdoptsServers)
        rented = await in_background(cloud.rented_servers)
        rows = [Row(r.host, (r.host, r.name, r.product, r.location)) for r in rented if r.host]
        if not rows:
            raise GpuTuiError("The account rents no server that has an IPv4 address.")
        columns = [Column(heading, least=8) for heading in ("Address", "Name", "Product", "Where")]
        if host := await self.app.push_screen_wait(Chooser("Your servers", columns, rows)):
            entry = self._inputs[0]
            entry.value = ", ".join(filter(None, (entry.value.strip(" ,"), host)))
