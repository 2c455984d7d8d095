"""Other tools' tests of a header, as a stage's `header` or `cookie`."""

import re

from reconciler.core import regex
from reconciler.core.objects import Manifest
from reconciler.importing.fields import Fields

_NGINX_ALWAYS = "always"  # the value that ingress-nginx looks for, unless it is given another


def header_match(name: str, test: Fields, router: str) -> Manifest:
    """`test` is one of `exact`, `regex`, `prefix` and `suffix`. Empty for any other."""
    word = next((each for each in ("exact", "regex", "prefix", "suffix") if each in test), None)
    if not word:
        return {}
    text = str(test.take(word))
    if router == "ingress-nginx" and word in ("exact", "regex"):
        if (name, word) == ("cookie", "exact"):  # Flagger's way to name a cookie
            return nginx_cookie(text)
        return nginx_header(name, *((text, "") if word == "exact" else ("", text)))
    if word == "exact" and not (router == "alb" and set("*?") & set(text)):
        return {"header": {"name": name, "value": text}}
    literal = regex.literal(text)
    wildcards = "".join({r"\*": ".*", r"\?": "."}.get(x, x) for x in re.findall(r"\\?.", literal))
    spelt = {"exact": wildcards, "regex": text, "prefix": f"{literal}.*", "suffix": f".*{literal}"}
    return {"header": {"name": name, "regex": spelt[word]}}


def nginx_header(name: str, value: str, pattern: str) -> Manifest:
    """Its pattern may match any part of the header."""
    if pattern and not value:
        return {"header": {"name": name, "regex": f".*(?:{pattern}).*"}}
    return {"header": {"name": name, "value": value or _NGINX_ALWAYS}}


def nginx_cookie(name: str) -> Manifest:
    return {"cookie": {"name": name, "value": _NGINX_ALWAYS}}
