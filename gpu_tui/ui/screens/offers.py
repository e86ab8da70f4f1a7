"""All clouds' offers in one table."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from gpu_tui.base.text import money, pluralize
from gpu_tui.base.threads import in_background
from gpu_tui.catalog.exchange import RATE_NOTE, price_rank
from gpu_tui.catalog.offers import Offer
from gpu_tui.catalog.places import place_of
from gpu_tui.clouds.registry import clouds
from gpu_tui.ui.dialogs import Reader
from gpu_tui.ui.page import Page, flow
from gpu_tui.ui.screens.wizard.question import grouped, lowest_price
from gpu_tui.ui.widgets.table import Column, Row, Table, filtered
from gpu_tui.ui.widgets.text_pane import TextPane, paragraphs

_COLUMNS = [
    Column("Cloud"),
    Column("Location", least=12),
    Column("City", least=9),
    Column("Machine", optional=True),
    Column("GPUs", least=11),
    Column("GB", right=True),
    Column("Per hour", right=True),
    Column("Per GPU", right=True),
    Column("Spot", right=True),
    Column("vCPUs", right=True, optional=True),
    Column("RAM GB", right=True, optional=True),
    Column("Note", least=12, optional=True),
]
_GPU_COLUMNS = [Column("GPU"), Column("On demand", right=True), Column("Spot", right=True)]
_GPUS_WIDTH, _GPUS_FROM = 38, 170  # the summary's columns, and the terminal's that leave it room
_PRICES = _HOURLY, _PER_GPU, _SPOT = 6, 7, 8


def _per_gpu(offer: Offer) -> float | None:
    return None if offer.hourly is None else offer.hourly / offer.gpus


def _sort_value(o: Offer, column: int) -> Any:
    if column in _PRICES:
        price = (o.hourly, _per_gpu(o), o.spot_hourly)[column - _HOURLY]
        return None if price is None else price_rank(price, o.currency)
    city = place_of(o.provider, o.location).city
    before = (o.provider, o.location or None, city or None, o.machine, (o.gpu, o.gpus))
    return (*before, o.gpu_memory_gb, *_PRICES, o.vcpus, o.memory_gb, o.note or None)[column]


def _row(offer: Offer) -> Row:
    hourly, spot = clouds()[offer.provider].prices(offer)
    place = place_of(offer.provider, offer.location)
    per_gpu = "-" if offer.hourly is None else money(_per_gpu(offer), offer.currency)
    cells = (
        offer.provider, offer.location or "unknown", place.city, offer.machine,
        f"{offer.gpus}×{offer.gpu}", str(offer.gpu_memory_gb or "?"),
        f"{hourly}+fee" if offer.setup_fee else hourly, per_gpu, spot,
        str(offer.vcpus or "?"), str(offer.memory_gb or "?"), offer.note,
    )  # fmt: skip
    searched = " ".join((*cells[:5], place.area, offer.note))
    return Row(offer, cells, tone="muted" if offer.in_stock is False else "", searched=searched)


def _gpu_rows(offers: Iterable[Offer]) -> list[Row]:
    """Return each GPU with its lowest prices, the cheapest first."""
    rows = []
    hourly = (offer for offer in offers if not offer.setup_fee)
    for gpu, same in grouped(hourly, lambda offer: offer.gpu).items():
        spot = [(o.spot_hourly / o.gpus, o.currency) for o in same if o.spot_hourly is not None]
        lowest_spot = money(*min(spot, key=lambda price: price_rank(*price))) if spot else "-"
        rank = min(price_rank(_per_gpu(offer), offer.currency) for offer in same)
        rows.append(Row(gpu, (gpu, lowest_price(same), lowest_spot), rank))
    return sorted(rows, key=lambda row: row.value)


class OffersPage(Page):
    heading = "Offers"
    CHANGING = frozenset({"new"})
    BINDINGS = [
        Binding("slash", "search", "filter", tooltip="Filter as you type"),
        Binding("enter", "new", "new fleet", tooltip="Start a new fleet from it"),
        Binding(">,right", "sort(1)", "sort", key_display=">", tooltip="Sort by the next column"),
        Binding("<,left", "sort(-1)", "Sort by the previous column", key_display="<", show=False),
        Binding("r", "reverse", "Reverse the order", show=False),
        Binding("ctrl+r", "fetch", "fetch prices", tooltip="Fetch today's prices and stock"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._column, self._reverse = _PER_GPU, False
        self._rows: list[Row] = []
        self._table = Table(classes="boxed")
        self._table.styles.width = "1fr"
        self._table.when_empty = "No offer matches."
        self._gpus = Table(classes="boxed", title="Lowest price per GPU and hour")
        self._gpus.border_subtitle = "of offers with no set-up fee"
        self._gpus.can_focus, self._gpus.styles.width = False, _GPUS_WIDTH
        self._gpus.display = self.app.size.width >= _GPUS_FROM
        self._detail = TextPane(id="detail", classes="plain")

    def body(self) -> ComposeResult:
        yield Horizontal(self._table, self._gpus)
        yield self._detail

    def on_mount(self) -> None:
        self._load()

    def on_resize(self) -> None:
        self._gpus.display = self.app.size.width >= _GPUS_FROM
        self._summarize()

    def _summarize(self) -> None:
        if self._gpus.display:
            self._gpus.fill(_GPU_COLUMNS, _gpu_rows(row.key for row in self._table.rows))

    def _load(self) -> None:
        catalog = self.app.fleets.catalog
        self._rows = [_row(offer) for name in clouds() for offer in catalog.offers(name)]
        for problem in catalog.problems:
            self.app.tell(str(problem), "warning")
        self.action_sort(0)

    def action_sort(self, step: int) -> None:
        """Sort by another column. Unknowns come last."""
        column = self._column = (self._column + step) % len(_COLUMNS)
        values = {row.key: _sort_value(row.key, column) for row in self._rows}
        known = [row for row in self._rows if values[row.key] is not None]
        known.sort(key=lambda row: values[row.key], reverse=self._reverse)
        self._rows = known + [row for row in self._rows if values[row.key] is None]
        self.searched()

    def action_reverse(self) -> None:
        self._reverse = not self._reverse
        self.action_sort(0)

    def searched(self) -> None:
        rows = filtered(self.search, self._rows)
        by = _COLUMNS[self._column]
        columns = list(_COLUMNS)
        if by.optional:  # where room is short, the per-GPU and Spot prices make way for it
            for index in (_PER_GPU, _SPOT):
                columns[index] = replace(columns[index], optional=True)
        columns[self._column] = Column(by.heading + "↑↓"[self._reverse], by.right, by.least)
        self._table.fill(columns, rows, at=rows[0].key if rows else None)
        self._table.border_title = pluralize(len(rows), "offer")
        self._table.border_subtitle = RATE_NOTE if self._column in _PRICES else None
        self._summarize()

    @property
    def _offer(self) -> Offer | None:
        return self._table.current.key if self._table.current else None

    def on_table_highlighted(self) -> None:
        if not (offer := self._offer):
            self._detail.show(())
            return
        cloud = clouds()[offer.provider]
        sizes = f"{offer.gpu_memory_gb or '?'} GB per GPU, {offer.vcpus or '?'} vCPUs"
        catalog = self.app.fleets.catalog
        price = "third-party price" if catalog.source(cloud.name) else "price"
        dated = f"{offer.note or 'stock unknown'}; {price} of {catalog.date(cloud.name)}"
        note = f"{offer.note}: {cloud.order_url}" if cloud.order_url else dated
        where = ", ".join(filter(None, (offer.location, place_of(cloud.name, offer.location).city)))
        place = paragraphs(f"{offer.machine} in {where or '?'}: {sizes}")
        self._detail.show([*place, *paragraphs(note, "warning" if cloud.order_url else "muted")])

    def action_new(self) -> None:
        from gpu_tui.ui.screens.wizard.hand_page import HandWizard

        if self._offer and not self._offer.location:
            self.app.tell("Where this machine type is sold is unknown, so it cannot be deployed.")
        elif self._offer:
            self.app.push_screen(HandWizard(self._offer))

    @flow
    async def action_fetch(self) -> None:
        from gpu_tui.clouds.refresh import refresh_prices

        self.app.tell("Fetching today's prices…")
        catalog, sandbox = self.app.fleets.catalog, self.app.home.sandbox
        results = await in_background(lambda: refresh_prices(catalog, sandbox))
        if self.is_attached:
            self._load()
        reader = Reader("Prices", [[(str(r), "warning" if r.problem else "")] for r in results])
        await self.app.push_screen(reader)
