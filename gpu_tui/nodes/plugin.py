"""A Pulumi provider plugin, served from the worker's process so that it cannot outlive it.

This is only the wire protocol. A `Resources` implements the resources.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2
from google.rpc import status_pb2  # type: ignore[import-untyped]
from pulumi.runtime.proto import plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as wire

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.properties import differences, overlap, reveal, whole_numbers
from gpu_tui.nodes.resources import PartlyCreated, Resources


def _plain(struct: struct_pb2.Struct) -> dict[str, Any]:
    properties: dict[str, Any] = whole_numbers(reveal(json_format.MessageToDict(struct)))
    return properties


def _struct(properties: dict[str, Any]) -> struct_pb2.Struct:
    struct = struct_pb2.Struct()
    struct.update(properties)
    return struct


def _type_and_stack(urn: str) -> tuple[str, str]:
    stack, _project, types, _name = urn.split("::", 3)
    return types.rpartition("$")[2], stack.rpartition(":")[2]


def _init_failed_status(error: PartlyCreated) -> bytes:
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(error))
    status.details.add().Pack(
        wire.ErrorResourceInitFailed(
            id=error.resource_id, properties=_struct(error.outputs), reasons=[str(error)]
        )
    )
    return bytes(status.SerializeToString())


def _reporting_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: Any, request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(self, request)
        except GpuTuiError as error:
            if isinstance(error, PartlyCreated):
                context.set_trailing_metadata(
                    (("grpc-status-details-bin", _init_failed_status(error)),)
                )
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return call


class _Provider(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version="999.0.0")  # the engine warns if an SDK is newer

    def Attach(self, request: Any, context: Any) -> Any:
        return empty_pb2.Empty()

    def Cancel(self, request: Any, context: Any) -> Any:
        return empty_pb2.Empty()

    def Configure(self, request: Any, context: Any) -> Any:
        # Without acceptSecrets the engine sends values bare, and marks matching outputs secret.
        return wire.ConfigureResponse(supportsPreview=True)

    @_reporting_errors
    def Invoke(self, request: wire.InvokeRequest) -> Any:
        result = self._resources.invoke(request.tok, _plain(request.args))
        return wire.InvokeResponse(**{"return": _struct(result)})  # type: ignore[arg-type]

    @_reporting_errors
    def Check(self, request: wire.CheckRequest) -> Any:
        self._resources.check(_type_and_stack(request.urn)[0], _plain(request.news))
        return wire.CheckResponse(inputs=request.news)

    @_reporting_errors
    def Diff(self, request: wire.DiffRequest) -> Any:
        token, outputs = _type_and_stack(request.urn)[0], _plain(request.olds)
        old = self._resources.observed(token, _plain(request.old_inputs), outputs)
        new = self._resources.planned(token, _plain(request.news), outputs)
        detail, keys, replaces = {}, set(), set()
        for path, before, after in differences(old, new):
            if any(overlap(path, ignored) for ignored in request.ignoreChanges):
                continue
            key = path.partition(".")[0].partition("[")[0]
            keys.add(key)
            kind = "ADD" if before is None else "DELETE" if after is None else "UPDATE"
            if self._resources.forces_replacement(token, path, before, after):
                kind += "_REPLACE"
                replaces.add(key)
            detail[path] = wire.PropertyDiff(kind=wire.PropertyDiff.Kind.Value(kind))
        return wire.DiffResponse(
            changes=wire.DiffResponse.DIFF_SOME if detail else wire.DiffResponse.DIFF_NONE,
            diffs=sorted(keys),
            replaces=sorted(replaces),
            detailedDiff=detail,
            hasDetailedDiff=True,
        )

    @_reporting_errors
    def Create(self, request: wire.CreateRequest) -> Any:
        if request.preview:
            return wire.CreateResponse(properties=request.properties)
        token, stack = _type_and_stack(request.urn)
        resource_id, outputs = self._resources.create(token, _plain(request.properties), stack)
        return wire.CreateResponse(id=resource_id, properties=_struct(outputs))

    @_reporting_errors
    def Read(self, request: wire.ReadRequest) -> Any:
        token = _type_and_stack(request.urn)[0]
        outputs = self._resources.read(token, request.id, _plain(request.properties))
        if outputs is None:
            return wire.ReadResponse()
        return wire.ReadResponse(id=request.id, properties=_struct(outputs))

    @_reporting_errors
    def Update(self, request: wire.UpdateRequest) -> Any:
        token, old = _type_and_stack(request.urn)[0], _plain(request.olds)
        new = self._resources.planned(token, _plain(request.news), old)
        if request.preview:
            outputs = self._resources.preview_update(token, old, new)
        else:
            outputs = self._resources.update(token, request.id, old, new)
        return wire.UpdateResponse(properties=_struct(outputs))

    @_reporting_errors
    def Delete(self, request: wire.DeleteRequest) -> Any:
        self._resources.delete(
            _type_and_stack(request.urn)[0], request.id, _plain(request.properties)
        )
        return empty_pb2.Empty()


@contextmanager
def serving(resources: Resources) -> Iterator[int]:
    """Yield the loopback port to name in `PULUMI_DEBUG_PROVIDERS`."""
    server = grpc.server(ThreadPoolExecutor(max_workers=64))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(_Provider(resources), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0)
