"""What a profile is judged against."""

from msgspec import Struct
from msgspec.structs import replace

from gpu_tui.catalog.offers import Catalog, Offer
from gpu_tui.clouds.cloud import Cloud
from gpu_tui.model.spec import Spec


class Context(Struct, frozen=True):
    """`deployed` is the fleet's spec, if it has machines."""

    catalog: Catalog
    sandbox: bool = False
    deployed: Spec | None = None

    def offers(self, cloud: Cloud, gpu: str = "") -> list[Offer]:
        """Return what can be ordered, and what the fleet has even if it has left the catalog.

        If `gpu` is spelt as the catalog spells it, they are that GPU's only.
        """
        listed = self.catalog.offers(cloud.name)

        def of_gpu() -> list[Offer]:
            return [offer for offer in listed if offer.gpu == gpu and offer.location]

        offers = [*self.catalog.remembered(ascii(("offers", cloud.name, gpu)).encode(), of_gpu)]
        offers = offers or [offer for offer in listed if offer.location]
        if self.deployed and self.deployed.offer.provider == cloud.name:
            had, was = self.deployed.offer, self.deployed.profile
            still_sold = {
                offer.location
                for offer in offers
                if (offer.gpu, offer.gpus) == (had.gpu, had.gpus)
                and was.node.machine in (None, offer.machine)
            }
            gone = {was.location, *was.fallback_locations} - still_sold
            offers += [had, *(replace(had, location=place) for place in sorted(gone))]
        return offers
