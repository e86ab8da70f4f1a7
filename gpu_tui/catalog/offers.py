"""What each cloud sells, where, and for how much."""

import csv
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.files import write_json
from gpu_tui.base.formats import Format
from gpu_tui.base.text import money
from gpu_tui.catalog.exchange import price_rank
from gpu_tui.catalog.gpu_names import GpuName
from gpu_tui.profiles.model import Pricing
from gpu_tui.profiles.values import folded

BUNDLED = Path(__file__).parent / "data"
CACHE_FORMAT = Format()
_MOST_REMEMBERED = 200
Result = TypeVar("Result")


class Offer(Struct, frozen=True, gc=False):
    """A machine in a location. None is unknown; `in_stock` is known only after a refresh."""

    provider: str
    location: str
    machine: str
    gpu: str
    gpus: int
    gpu_memory_gb: int | None
    vcpus: int | None
    memory_gb: int | None
    hourly: float | None
    spot_hourly: float | None
    currency: str
    accelerator: str = ""
    setup_fee: float | None = None
    in_stock: bool | None = None
    flex_hourly: float | None = None

    @property
    def note(self) -> str:
        if self.setup_fee:
            return f"{money(self.setup_fee, self.currency)} set-up"
        return {True: "in stock", False: "out of stock", None: ""}[self.in_stock]

    def price(self, pricing: Pricing) -> float | None:
        if pricing == "on-demand":
            return self.hourly
        return self.spot_hourly if pricing == "spot" else self.flex_hourly


class PriceList(Struct, frozen=True):
    """One cloud's offers, and the day that they were compiled or fetched.

    `source` says where second-hand prices are from. It is empty if the cloud itself gave them.
    """

    date: str
    offers: tuple[Offer, ...]
    version: int = CACHE_FORMAT.version
    source: str = ""


class Catalog:
    """The bundled price lists, each replaced by a fetched one that is at least as new."""

    def __init__(self, cache: Path | None = None) -> None:
        self._cache = cache
        self._lists: dict[str, PriceList] = {}
        self._remembered: dict[bytes, Any] = {}
        self.problems: list[GpuTuiError] = []

    def offers(self, provider: str) -> tuple[Offer, ...]:
        return self._list(provider).offers

    def date(self, provider: str) -> str:
        return self._list(provider).date

    def source(self, provider: str) -> str:
        """Return "second-hand: from …", or an empty string if the cloud gave the prices."""
        return self._list(provider).source

    def is_second_hand(self, offer: Offer, pricing: Pricing) -> bool:
        """Return whether the offer has such a price, and not from its cloud or the user."""
        is_listed = bool(offer.machine)  # an adopted server's price is the profile's
        return is_listed and offer.price(pricing) is not None and bool(self.source(offer.provider))

    def store(self, provider: str, prices: PriceList) -> None:
        assert self._cache, "only a catalog with a cache folder can be refreshed"
        write_json(self._cache / "offers" / f"{provider}.json", prices)
        self._lists[provider] = prices
        self._remembered.clear()

    def remembered(self, key: bytes, compute: Callable[[], Result]) -> Result:
        """Return what is worked out from these prices, once: the app asks again every second."""
        result: Result | None = self._remembered.get(key)
        if result is None:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            result = self._remembered[key] = compute()
        return result

    def _list(self, provider: str) -> PriceList:
        if provider not in self._lists:
            shipped, fetched = read_bundled(provider), self._fetched(provider)
            self._lists[provider] = fetched if fetched and fetched.date >= shipped.date else shipped
        return self._lists[provider]

    def _fetched(self, provider: str) -> PriceList | None:
        if not self._cache:
            return None
        way_out = "The bundled prices are used; `gpu-tui offers --refresh` fetches them again."
        try:
            path = self._cache / "offers" / f"{provider}.json"
            return CACHE_FORMAT.read(path, PriceList, way_out)
        except GpuTuiError as problem:
            self.problems.append(problem)
            return None


@cache
def read_bundled(provider: str) -> PriceList:
    dated, _header, *lines = (BUNDLED / f"{provider}.csv").read_text().splitlines()
    date, _, source = dated.removeprefix("# ").partition(" ")
    whole, price = _Numbers(int), _Numbers(float)
    offers = tuple(
        Offer(
            provider, location, machine, gpu, int(gpus), whole[vram], whole[vcpus], whole[memory],
            price[hourly], price[spot], currency, accelerator, price[fee], None, price[flex],
        )
        for location, machine, gpu, gpus, vram, vcpus, memory, hourly, spot, currency,
        accelerator, fee, flex in csv.reader(lines)
    )  # fmt: skip
    return PriceList(date, offers, source=source)


class _Numbers(dict[str, Result | None]):
    """Cells as numbers, and an empty one as None. Most cells repeat, so each is parsed once."""

    def __init__(self, parse: Callable[[str], Result]) -> None:
        super().__init__({"": None})
        self._parse = parse

    def __missing__(self, cell: str) -> Result:
        number = self[cell] = self._parse(cell)
        return number


def cheapest_first(offers: Iterable[Offer], pricing: Pricing = "on-demand") -> list[Offer]:
    return sorted(offers, key=lambda offer: price_rank(offer.price(pricing), offer.currency))


def gpus_named(written: str, offers: Iterable[Offer]) -> list[str]:
    """Return the GPUs that a name could mean: one, several (`A100`), or none.

    A stated memory size must be the GPU's. A form factor is ignored: the catalog has none.
    """
    wanted = GpuName.parse(written)
    sold = {(offer.gpu, offer.gpu_memory_gb, offer.accelerator) for offer in offers}
    by_cloud_name = {gpu for gpu, _, known in sold if known and known == folded(written)}
    names = {
        gpu: name
        for gpu, memory_gb, _ in sold
        for name in [GpuName.parse(gpu)]
        if wanted.memory_gb in (None, name.memory_gb or memory_gb or wanted.memory_gb)
    }
    by_model = {gpu for gpu, name in names.items() if name.model == wanted.model}
    by_family = {gpu for gpu, name in names.items() if name.model == f"{wanted.model}ada"}
    return sorted(by_cloud_name or by_model or by_family)
