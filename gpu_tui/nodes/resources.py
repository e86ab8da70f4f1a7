"""The interface of the Pulumi providers that gpu-tui implements itself."""

from typing import Any, Protocol

from gpu_tui.base.errors import GpuTuiError

Properties = dict[str, Any]


class PartlyCreated(GpuTuiError):
    """A create that failed after the resource had come to exist. Pulumi keeps it in the state."""

    def __init__(self, message: str, resource_id: str, outputs: Properties) -> None:
        super().__init__(message)
        self.resource_id, self.outputs = resource_id, outputs


class Resources(Protocol):
    """A provider's resources. `token` is a type. The engine reports any `GpuTuiError`."""

    def create(self, token: str, inputs: Properties, fleet: str) -> tuple[str, Properties]:
        """Return the new resource's id and outputs."""

    def read(self, token: str, resource_id: str, known: Properties) -> Properties | None:
        """Return the current outputs, or None if the resource is gone."""

    def update(self, token: str, resource_id: str, old: Properties, new: Properties) -> Properties:
        """Return the new outputs."""

    def delete(self, token: str, resource_id: str, known: Properties) -> None: ...

    def invoke(self, token: str, arguments: Properties) -> Properties:
        raise GpuTuiError(f"The function {token} is not known.")

    def check(self, token: str, inputs: Properties) -> None:
        """Refuse inputs before anything is created. In a preview some may be unknown."""

    def observed(self, token: str, inputs: Properties, outputs: Properties) -> Properties:
        """Return the last inputs, corrected by any drift that the outputs show."""
        return inputs

    def planned(self, token: str, inputs: Properties, outputs: Properties) -> Properties:
        """Return the inputs that an update would send for a resource with these outputs."""
        return inputs

    def preview_update(self, token: str, old: Properties, new: Properties) -> Properties:
        """Return the outputs that an update will certainly have."""
        return new

    def forces_replacement(self, token: str, path: str, old: Any, new: Any) -> bool:
        return False
