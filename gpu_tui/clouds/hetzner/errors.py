"""Adoption's errors come from our own provider plugin, already explained."""

from gpu_tui.clouds.failures import Known

KNOWN: tuple[Known, ...] = ()
