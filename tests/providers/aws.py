"""Checks Signature Version 4 as AWS documents it, with none of botocore's code."""

import hashlib
import hmac
import re
from urllib.parse import quote, unquote

from aiohttp import web

OWN_KEY, OWN_TOKEN, ROLE_KEY = "DUMMYOWNKEY", "dummy-session-token", "DUMMYROLEKEY"
KEYS = {OWN_KEY: "dummy-own-secret", ROLE_KEY: "dummy-role-secret"}


def signed_for(service, handler, region="eu-west-1", key=OWN_KEY):
    async def handle(request):
        if await _is_signed(request, service, region, key):
            return await handler(request)
        # AWS quotes the request that it expected, session token and all.
        words = f"The signature does not match: {request.headers.get('X-Amz-Security-Token')}"
        return web.json_response({"__type": "InvalidSignature", "message": words}, status=403)

    return handle


async def _is_signed(request, service, region, key):
    given = request.headers.get("Authorization", "")
    if not (listed := re.search(r"SignedHeaders=([^,]+)", given)):
        return False
    names, moment = listed[1].split(";"), request.headers["X-Amz-Date"]
    path, _, query = request.raw_path.partition("?")
    pairs = (each.split("=", 1) for each in query.split("&") if each)
    escaped = sorted([quote(unquote(text), safe="") for text in pair] for pair in pairs)
    canonical = [
        request.method,
        quote(path),
        "&".join(map("=".join, escaped)),
        "".join(f"{name}:{request.headers[name]}\n" for name in names),
        listed[1],
        hashlib.sha256(await request.read()).hexdigest(),
    ]
    scope = [moment[:8], region, service, "aws4_request"]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    signature = f"AWS4{KEYS[key]}".encode()
    for part in (*scope, "\n".join(["AWS4-HMAC-SHA256", moment, "/".join(scope), digest])):
        signature = hmac.digest(signature, part.encode(), "sha256")
    expected = f"Credential={key}/{'/'.join(scope)}, {listed[0]}, Signature={signature.hex()}"
    is_whole = {"host", "x-amz-date", "x-amz-security-token"} <= set(names)
    return is_whole and given == f"AWS4-HMAC-SHA256 {expected}"
