"""Where we override the internals of Pulumi's SDK."""

import asyncio
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import grpc
from google.protobuf import empty_pb2
from pulumi import automation
from pulumi.runtime import stack as sdk_stack
from pulumi.runtime.proto import events_pb2_grpc

Event = dict[str, Any]
Sink = Callable[[Event], None]

# gRPC would send even the worker's loopback calls to the proxy in https_proxy.
os.environ["no_grpc_proxy"] = "127.0.0.1,localhost"  # noqa: SIM112


def _wait_in_batches(tasks: Any, return_when: str) -> Any:
    """Replace the SDK's wait, which restarts for each output and is slow with 200 nodes."""
    return asyncio.wait(tasks, timeout=1, return_when=asyncio.FIRST_EXCEPTION)


setattr(sdk_stack, "asyncio", SimpleNamespace(**vars(asyncio) | {"wait": _wait_in_batches}))  # noqa: B010


class _Events(events_pb2_grpc.EventsServicer):
    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def StreamEvents(self, request_iterator: Any, context: Any) -> Any:
        for request in request_iterator:
            self._sink(json.loads(request.event))
        return empty_pb2.Empty()


class LeanStack(automation.Stack):
    """A stack that passes on the engine's raw events, and skips the SDK's extra CLI calls."""

    def __init__(self, name: str, workspace: automation.LocalWorkspace) -> None:
        self.name, self.workspace = name, workspace
        self.sink: Sink = lambda event: None

    def outputs(self) -> automation.OutputMap:
        return {}

    def info(self, show_secrets: bool = True) -> Any:
        return "not asked for"

    def _setup_event_log(self, command: str, on_event: Any, pulumi_version: str) -> Any:
        def deliver(event: Event) -> None:
            self.sink(event)
            if "summaryEvent" in event:  # the SDK's previews fail without it
                on_event(automation.EngineEvent.from_json(event))

        server = grpc.server(
            ThreadPoolExecutor(2), options=[("grpc.max_receive_message_length", -1)]
        )
        events_pb2_grpc.add_EventsServicer_to_server(_Events(deliver), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return f"tcp://127.0.0.1:{port}", None, None, None, server
