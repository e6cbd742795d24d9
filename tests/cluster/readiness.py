"""Waiting for things, and asking whether an API server is ready. The hand-over benchmark uses this too."""

import http.client
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(what: str, look: Callable[[], T | None], seconds: float = 600, pause: float = 1) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(pause)
    return found


def answers_ready(connection: http.client.HTTPSConnection) -> bool:
    """Asks /readyz once, and closes the connection."""
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()
