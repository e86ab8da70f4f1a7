"""Validation and pricing between keys. A search over all offers takes too long to do on each."""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from gpu_tui.base.threads import in_background
from gpu_tui.ui.base_app import BaseApp
from gpu_tui.ui.screens.profile_form.draft import Draft, Outcome, Texts

Edits = tuple[tuple[str, str], ...]  # fields with other texts than the form's own
_AFTER_KEYS_S = 0.04  # so that a key is drawn first, and a held one starts no work
_BATCH_S = 0.05


class Evaluator:
    """Works out the form's outcome, and those of edits to it. `on_progress` follows each batch."""

    def __init__(self, app: BaseApp, draft: Draft, on_progress: Callable[[], None]) -> None:
        self._app, self._draft, self._on_progress = app, draft, on_progress
        self._texts: Texts = draft.initial
        self._known: dict[Edits, Outcome] = {(): draft.evaluate(draft.initial)}
        self._wanted: Sequence[Edits] = ()
        self._is_working = False

    def outcome(self, edits: Edits = ()) -> Outcome | None:
        """Return None until it has been worked out."""
        return self._known.get(edits)

    def want(self, texts: Texts, edits: Sequence[Edits] = ()) -> None:
        """Work out the form with these texts, then each of the edits in order."""
        if texts != self._texts:
            self._texts, self._known = texts, {}
        self._wanted = [(), *edits]
        if self._missing and not self._is_working:
            self._is_working = True
            self._app.attempt(self._catch_up())

    def stop(self) -> None:
        self._wanted = []

    @property
    def _missing(self) -> list[Edits]:
        return [edits for edits in self._wanted if edits not in self._known]

    async def _catch_up(self) -> None:
        try:
            while self._missing:
                wanted = self._wanted
                await asyncio.sleep(_AFTER_KEYS_S)
                if wanted is self._wanted:
                    known = self._known  # which is dropped if the texts change meanwhile
                    known |= await in_background(partial(self._batch, self._texts, self._missing))
                    if self._wanted:
                        self._on_progress()
        finally:
            self._is_working = False

    def _batch(self, texts: Texts, wanted: list[Edits]) -> dict[Edits, Outcome]:
        outcomes, deadline = {}, time.monotonic() + _BATCH_S
        for edits in wanted:
            outcomes[edits] = self._draft.evaluate({**texts, **dict(edits)})
            if time.monotonic() > deadline or not self._app.all_delivered.is_set():
                break
        return outcomes
