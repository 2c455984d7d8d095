"""How long a server that is asked too often wants us to wait."""

import re
import time
from email.utils import parsedate_to_datetime

from reconciler.net.client import Reply

_SHORTEST_PAUSE = 0.25


def is_rate_limit(reply: Reply) -> bool:
    return reply.status == 429 or (reply.status == 503 and "Retry-After" in reply.headers)


def pause_after(reply: Reply, refusals: int) -> float:
    """In seconds. It doubles with each refusal, unless the server asks for more."""
    return max(_asked(reply), _SHORTEST_PAUSE * 2.0**refusals)


def _asked(reply: Reply) -> float:
    text = reply.headers.get("Retry-After") or reply.headers.get("X-RateLimit-Reset", "")  # Datadog
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    try:
        return parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0
