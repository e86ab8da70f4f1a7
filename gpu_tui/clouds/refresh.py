"""Fetching today's prices from the clouds that publish them, and refusing nonsense."""

from functools import partial

from msgspec import Struct

from gpu_tui.base.errors import GpuTuiError, error_text, explained
from gpu_tui.base.text import pluralize
from gpu_tui.base.threads import on_thread
from gpu_tui.catalog.offers import Catalog, PriceList, read_bundled
from gpu_tui.clouds.cloud import Cloud, HasLivePrices
from gpu_tui.clouds.registry import clouds

_MOST_PER_GPU_HOUR = 100
_LARGEST_CHANGE = 10  # more than this is a change of unit, not of price


class NoAccess(GpuTuiError):
    """The cloud gives its prices only to an account, and the user has none that it accepts.

    That is no failure of a refresh: nobody needs an account on every cloud.
    """


class Refreshed(Struct, frozen=True):
    """The list now in force. `problem` says why a fetch failed; `note` is only news."""

    provider: str
    date: str
    count: int
    problem: str = ""
    note: str = ""

    def __str__(self) -> str:
        listed = f"{pluralize(self.count, 'offer')} of {self.date}"
        return f"{self.provider}: {listed}. {self.problem or self.note}".strip()


def refresh_prices(catalog: Catalog, sandbox: bool = False) -> list[Refreshed]:
    if sandbox:
        refusal = "The sandbox asks no real cloud. Leave out --sandbox to fetch prices."
        return [Refreshed(n, catalog.date(n), len(catalog.offers(n)), refusal) for n in clouds()]
    running = [on_thread(partial(_refresh, cloud, catalog)) for cloud in clouds().values()]
    return [refresh.result() for refresh in running]


def fetch_prices(cloud: HasLivePrices, known: PriceList) -> PriceList:
    fetched = cloud.fetch_prices(known)
    if flaw := flaw_in(fetched, known):
        raise GpuTuiError(f"{cloud.title}'s prices are not valid: {flaw}.", "Try again later.")
    return fetched


def flaw_in(prices: PriceList, known: PriceList | None = None) -> str:
    if all(offer.hourly is None for offer in prices.offers):
        return "no GPU machine has a price"
    before = {(o.location, o.machine, o.gpus): o.hourly for o in known.offers} if known else {}
    for offer in prices.offers:
        if offer.gpus < 1:
            return f"{offer.machine} has no GPU"
        for price in (offer.hourly, offer.spot_hourly, offer.flex_hourly):
            if price is not None and not 0 < price <= _MOST_PER_GPU_HOUR * offer.gpus:
                return f"{offer.machine} would cost {price:g} an hour"
        old = before.get((offer.location, offer.machine, offer.gpus))
        if old and offer.hourly and max(old / offer.hourly, offer.hourly / old) > _LARGEST_CHANGE:
            return f"{offer.machine} would go from {old:g} to {offer.hourly:g} an hour"
    return ""


def _refresh(cloud: Cloud, catalog: Catalog) -> Refreshed:
    name, problem, note = cloud.name, "", ""
    if not isinstance(cloud, HasLivePrices):
        note = "These prices come with gpu-tui, and are not fetched."
    else:
        try:
            prices = fetch_prices(cloud, PriceList(catalog.date(name), catalog.offers(name)))
            catalog.store(name, prices)
            note = _gaps(cloud, prices)
        except NoAccess as reason:
            is_bundled = catalog.offers(name) is read_bundled(name).offers
            kept = "The bundled prices" if is_bundled else f"The prices of {catalog.date(name)}"
            note = f"{kept} are kept: today's need access to an account. {error_text(reason)}"
        except (GpuTuiError, OSError) as error:
            problem = f"The prices of {catalog.date(name)} are kept. {explained(error)}"
    return Refreshed(name, catalog.date(name), len(catalog.offers(name)), problem, note)


def _gaps(cloud: Cloud, prices: PriceList) -> str:
    usual = (o.spot_hourly if cloud.spot_only(o) else o.hourly for o in prices.offers)
    gaps = {
        "Price": sum(price is None for price in usual),
        "Stock": sum(offer.in_stock is None for offer in prices.offers),
    }
    return " ".join(f"{what} unknown for {pluralize(n, 'offer')}." for what, n in gaps.items() if n)
