"""The wizard that starts from a need, and shows what meets it on all clouds."""

from textual.binding import Binding

from gpu_tui.base.text import pluralize
from gpu_tui.catalog.exchange import RATE_NOTE
from gpu_tui.model.candidate import Candidate
from gpu_tui.ui.screens.wizard.hand_page import HandWizard
from gpu_tui.ui.screens.wizard.need_draft import KINDS, NeedDraft
from gpu_tui.ui.screens.wizard.need_questions import CANDIDATES, QUESTIONS
from gpu_tui.ui.screens.wizard.page import WizardPage
from gpu_tui.ui.screens.wizard.price_pane import candidate_quote


class NeedWizard(WizardPage[NeedDraft]):
    BINDINGS = [
        Binding("space", "mark", "mark", tooltip="Mark this row, to choose several"),
        Binding("a", "take_all", "take all", tooltip="Choose all rows that are shown"),
        Binding("t", "next_kind", "kind", tooltip="Instances, a group or a Kubernetes pool"),
        Binding("u", "unmark", "Remove all marks", show=False),
        Binding("N", "by_hand", "by hand", tooltip="Start from a provider, a sample or servers"),
    ]
    FIRST_ANSWERS = frozenset({"need"})

    def __init__(self) -> None:
        super().__init__(NeedDraft(self.app.fleets))

    @property
    def _is_at_list(self) -> bool:
        return self._question.name == CANDIDATES

    @property
    def _listed(self) -> list[Candidate]:
        return [row.value for row in self._question.rows]

    @property
    def _marks(self) -> set[object]:
        return self._draft.marks.setdefault(self._question.name, set())

    @property
    def _marked(self) -> list[Candidate]:
        marks = self._marks
        return [row.value for row in self._question.rows if row.key in marks] if marks else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        applies = {
            "mark": bool(self._question.markable),
            "unmark": bool(self._question.markable),
            "take_all": self._is_at_list and bool(self._question.rows),
            "next_kind": self._is_at_list,
            "by_hand": self._step == 0,
        }
        return applies[action] if action in applies else super().check_action(action, parameters)

    def _ask(self) -> None:
        if self._step < len(QUESTIONS):
            self._draft.take((), ())
        super()._ask()

    def _record(self, settled: bool) -> None:
        super()._record(settled)
        self._table.marked = self._marks
        self._table.lay_out(reveal=False)
        self._table.border_title = self._table.border_subtitle = None
        if self._is_at_list:
            marked, row = self._marked, self._table.current
            self._draft.take(marked or ([row.value] if row else []), self._listed)
            of = f"{len(self._table.rows)} of " if self.search else ""
            title = f"{of}{pluralize(len(self._question.rows), 'candidate')}, cheapest first"
            self._table.border_title = f"{title}; {len(marked)} marked" if marked else title
            if len({each.offer.currency for each in self._listed}) > 1:
                self._table.border_subtitle = RATE_NOTE

    def _show_price(self, text: str) -> None:
        draft, row = self._draft, self._table.current
        if self._is_at_list and not self._marked:
            self._price.quote(candidate_quote(draft, row.value) if row else ("Price", ()))
        else:
            self._price.work_out(draft, draft.deciding_text(), draft.picked)

    def _has_answer(self) -> bool:
        marks = self._marks.intersection(self._question.markable)
        return bool(marks) or super()._has_answer()

    def _enter_keeps_filter(self) -> bool:
        return self._is_at_list

    def searched(self) -> None:
        super().searched()
        if self._is_at_list:
            if self.search:  # the cheapest match, wherever an earlier letter left the cursor
                self._table.action_move(-self._table.cursor)
            self._read_answer()

    def action_mark(self) -> None:
        row = self._table.current
        if not row or row.key not in self._question.markable:
            self.app.bell()
            return
        self._marks.symmetric_difference_update({row.key})
        self._read_answer()

    def action_unmark(self) -> None:
        self._marks.clear()
        self._read_answer()

    def action_take_all(self) -> None:
        if len(self._table.rows) < len(self._question.rows):
            self._marks.update(row.key for row in self._table.rows)
            self.action_next()
        else:
            self._draft.take_all(self._listed)
            self._go_to(self._step + 1, said=f"all {len(self._listed)}")

    def action_next_kind(self) -> None:
        self._draft.answers["kind"] = KINDS[(KINDS.index(self._draft.kind) + 1) % len(KINDS)]
        self._ask()

    def action_by_hand(self) -> None:
        self.app.switch_screen(HandWizard())
