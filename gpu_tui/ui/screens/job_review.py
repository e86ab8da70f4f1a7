"""What a job will do, the one key that starts it, and how far that start has come."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.binding import Binding

from gpu_tui.base.errors import Failure
from gpu_tui.operations.jobs.request import expiry_warning
from gpu_tui.ui.dialogs import Reader, confirmed
from gpu_tui.ui.job_fields import FIELDS
from gpu_tui.ui.job_launch import begin, launch
from gpu_tui.ui.job_start import JobStart
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.screens.job import JobPage
from gpu_tui.ui.widgets.lines import Line
from gpu_tui.ui.widgets.text_pane import TextPane, failure_lines, paragraphs


class JobReviewPage(Page):
    BINDINGS = [
        Binding("y", "start", "start", tooltip="Start exactly this job"),
        Binding("K", "call_off", "cancel", tooltip="Cancel the start"),
    ]

    def __init__(self, start: JobStart, form: Page | None = None) -> None:
        """`form` is the screen under this one, which closes with it once the job is on its way."""
        super().__init__()
        self.heading = f"Review: job on {start.fleet}"
        self.start, self._form = start, form
        self._plan = TextPane(classes="boxed", title="Job")
        self._progress = TextPane(classes="boxed fitted", title="Start")
        self._progress.display = False

    def body(self) -> ComposeResult:
        yield self._plan
        yield self._progress

    def on_mount(self) -> None:
        self.tick()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        start = self.start
        available = {"start": not (start.is_running or start.job), "call_off": start.is_running}
        return available.get(action, True)

    def update(self) -> None:
        start = self.start
        self._plan.show(self._lines())
        if start.failure:
            self._progress.show(failure_lines(start.failure))
        elif start.job:  # a dialog was in the way of its page
            self._progress.show(paragraphs(f"Job {start.job.id} has started.", "success"))
        else:
            self._progress.show(paragraphs("\n".join(start.progress[-3:]), "warning"))

    def _lines(self) -> Iterator[Line]:
        app, review = self.app, self.start.review
        warnings = list(review.warnings)
        if fleet := app.board.fleets.get(self.start.fleet):
            yield from paragraphs(fleet.spec.summary if fleet.spec else "", "muted")
            warnings.append(expiry_warning(app.home, fleet.record, review.request.timeout))
        for job in app.board.jobs.running.values():
            if job.fleet == self.start.fleet and not (self.start.is_running or self.start.job):
                warnings.append(f"Job {job.id} is running, and a fleet runs one job at a time.")
        yield [(f"Runs on every node, in ~/{review.folder}:", "")]
        yield from paragraphs(FIELDS["command"].write(review.request.command), "bold")
        yield ()
        yield from paragraphs("\n".join(f"! {each}" for each in warnings if each), "warning")
        notes = (*review.notes, f"The job keeps running if you quit, and {review.watcher_note}")
        yield from paragraphs("\n".join(f"• {note}" for note in notes))

    def action_start(self) -> None:
        begin(self.app, self.start)
        self.tick()
        self._run()

    @flow
    async def _run(self) -> None:
        """Wait for the start, and show its outcome. This screen may have been left by then."""
        app, start = self.app, self.start
        await launch(app, start)
        await app.reload()
        top = app.screen
        page = top if isinstance(top, JobReviewPage) and top.start is start else None
        if start.job and page:
            page.close()
            await app.push_screen(JobPage(start.job))
        elif start.job:
            app.tell(f"Job {start.job.id} has started on {start.fleet}. L opens it.", is_long=True)
        if start.failure and start.job:
            await app.push_screen(Reader.of(start.failure))
        elif start.failure and not page:
            again = f"{start.failure.hint} J on {start.fleet} brings its form back.".strip()
            await app.push_screen(Reader.of(Failure(start.failure.message, again)))

    def close(self) -> None:
        self.app.pop_screen()
        if self.app.screen is self._form:
            self.app.pop_screen()

    @flow
    async def action_call_off(self) -> None:
        question = f"Cancel the start of the job on {self.start.fleet}?"
        if await confirmed(self.app, question) and self.start.task:
            if not self.start.task.cancel() and self.start.job:
                self.app.tell("The job had started by then. K on its page cancels it.", "warning")

    def action_back(self) -> None:
        if self.start.is_running or self.start.job:
            self.close()
            return
        if self._form:  # which holds all that another try needs
            self.app.job_starts.pop(self.start.fleet, None)
        super().action_back()
