"""The price of adopted servers is whatever their user says it is."""

from gpu_tui.model.cost import Charge, Cost
from gpu_tui.model.spec import Spec


def estimate(spec: Spec) -> Cost:
    count = len(spec.profile.servers)
    charges = (Charge("server, at the price in the profile", spec.offer.hourly, "node"),)
    return Cost(spec.offer.currency, count, count, charges, ("the set-up fee", "VAT"))
