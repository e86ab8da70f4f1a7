"""Today's prices from OVHcloud's public catalog and, with credentials, a project's stock."""

from datetime import date

from msgspec.structs import replace

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.catalog.offers import Offer, PriceList
from gpu_tui.clouds.http import Http
from gpu_tui.clouds.ovh.client import ENDPOINTS, Client
from gpu_tui.clouds.ovh.provider import CLOUD, MULTI_ZONE_REGIONS
from gpu_tui.clouds.ovh.replies import Flavor, Reply
from gpu_tui.clouds.preflight import project_of

_PER_EURO = 100_000_000


class _Pricing(Reply):
    price: int


class _Addon(Reply):
    plan_code: str
    pricings: list[_Pricing] | None = None


class _Locale(Reply):
    currency_code: str


class _Catalog(Reply):
    locale: _Locale
    addons: list[_Addon]


def fetch(known: PriceList) -> PriceList:
    client = Client(Http(CLOUD), project_of(CLOUD, None))
    prices = _prices(client)
    stock: dict[tuple[str, str], bool] = {}
    if client.project and client.has_credentials:
        flavors = client.listed(f"{client.v1}/flavor", Flavor)
        stock = {(flavor.region, flavor.name): flavor.available for flavor in flavors}

    def offer(region: str, machine: str, like: Offer) -> Offer:
        hourly = prices.get(f"{machine}.consumption")
        if region in MULTI_ZONE_REGIONS:
            hourly = prices.get(f"{machine}.consumption.3AZ", hourly)
        return replace(like, location=region, hourly=hourly, in_stock=stock.get((region, machine)))

    # The catalog has no regions; a project sees those that it has switched on.
    shapes = {old.machine: old for old in known.offers}
    places = {place: shapes[place[1]] for place in stock if place[1] in shapes}
    placed = {machine for _, machine in places}
    kept = {
        (o.location, o.machine): o for o in known.offers if o.location or o.machine not in placed
    }
    offers = (offer(*place, like) for place, like in (kept | places).items())
    return PriceList(date.today().isoformat(), tuple(offers))


def _prices(client: Client) -> dict[str, float]:
    """France's, whatever the account's country, as the rest of a fleet's cost is in euros too."""
    root = ENDPOINTS["ovh-eu"] if client.settings["endpoint"] in ENDPOINTS else client.root
    response = client.http.send(
        f"{root}/order/catalog/public/cloud", params={"ovhSubsidiary": "FR"}
    )
    catalog = client.http.read(response, _Catalog)
    if catalog.locale.currency_code != "EUR":
        raise GpuTuiError("OVHcloud's catalog for France is not in euros.", "Try again later.")
    return {a.plan_code: a.pricings[0].price / _PER_EURO for a in catalog.addons if a.pricings}
