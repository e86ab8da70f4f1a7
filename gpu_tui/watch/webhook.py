"""Telling the user's webhook, if there is one."""

import json
from collections.abc import Callable
from http.client import HTTPException
from urllib.request import Request, urlopen

from gpu_tui.base.errors import GpuTuiError
from gpu_tui.base.paths import Home
from gpu_tui.base.threads import in_background
from gpu_tui.profiles.config import load_config


def post(home: Home, fleet: str, event: str, text: str) -> None:
    """`text` is the key that Slack and Mattermost show."""
    if url := load_config(home).webhook:
        body = {"fleet": fleet, "event": event, "text": text, "sandbox": home.sandbox}
        request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        try:
            urlopen(request, timeout=10).close()
        except (OSError, HTTPException, ValueError) as error:
            # Not the error's own text: it can hold the URL, which is usually a secret.
            reason = getattr(error, "reason", type(error).__name__)
            raise GpuTuiError(f"The webhook did not take the news: {reason}.") from error


async def tell(home: Home, fleet: str, event: str, text: str, log: Callable[[str], None]) -> None:
    log(text)
    try:
        await in_background(lambda: post(home, fleet, event, text))
    except GpuTuiError as error:
        log(str(error))
