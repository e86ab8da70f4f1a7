"""The fleets that bill and have no owner here."""

from textual.app import ComposeResult
from textual.binding import Binding

from gpu_tui.base.errors import Failure
from gpu_tui.base.text import pluralize
from gpu_tui.operations.scan import Scan, scan
from gpu_tui.operations.scan_report import coverage, findings
from gpu_tui.ui.dialogs import copy_text
from gpu_tui.ui.failures import EXPECTED
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs

_PURPOSE = (
    "A lost fleet is one that gpu-tui made, that may still bill, and that is not listed here."
)


class ScanPage(Page):
    heading = "Scan for lost fleets"
    BINDINGS = [
        Binding("ctrl+r", "scan", "scan again", tooltip="Ask the clouds again"),
        Binding("y", "copy", "copy", tooltip="Copy the report, with its commands unwrapped"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._text = TextPane(classes="boxed")
        self._is_scanning = False

    def body(self) -> ComposeResult:
        yield self._text

    def on_mount(self) -> None:
        self._text.focus()
        self.action_scan()

    @flow
    async def action_scan(self) -> None:
        if self._is_scanning:
            return
        self._is_scanning, home = True, self.app.home
        self._text.border_title = title = None
        self._text.show(paragraphs(f"Asking the clouds…\n\n{_PURPOSE}", "muted"))
        try:
            result = await scan(home)
            said = [*coverage(result), ("", ""), *findings(home, self.app.fleets.catalog, result)]
            lines = [line for text, tone in said for line in paragraphs(text or " ", tone)]
            title = _verdict(result)
        except EXPECTED as error:
            lines = failure_lines(Failure.of(error))
        self._is_scanning = False
        if self.is_attached:  # the user may have left meanwhile
            self._text.border_title = title
            self._text.show(lines)

    def action_copy(self) -> None:
        copy_text(self.app, self._text.text)


def _verdict(result: Scan) -> str:
    """Return the result in a few words. The report's own summary may be several pages down."""
    found = f"{pluralize(len(result.lost), 'lost fleet')} found"
    return found if result.is_complete else f"Incomplete scan: {found}"
