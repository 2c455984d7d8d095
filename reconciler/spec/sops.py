"""Reads what SOPS has encrypted, without a key.

Each encrypted value of a Secret becomes a `Ciphertext`. That is hashed, compared and shown as the
text that is in Git, so nothing that reads a repository needs a key or sees plain text. It also
carries what the controller hands to `sops` later. Ciphertext anywhere else is refused, since
nothing could be checked or planned of it.
"""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.objects import Manifest, dig
from reconciler.spec.reader import Document, read_documents
from reconciler.spec.schema import Location, fault

MARK = "ENC[AES256_GCM,"
FIELDS = ("data", "stringData")
REFUSAL = (
    "this is SOPS ciphertext, which can be checked without the key only as a Secret's data; "
    "put the value in a Secret, and encrypt that with --encrypted-regex '^(data|stringData)$'"
)
_WITHOUT_KEYS = (
    "this is SOPS ciphertext without the `sops` section that names its keys; "
    "commit the whole Secret as sops wrote it"
)
_AS_A_WHOLE = "encrypt it as a whole, with --input-type binary --output-type binary"
_CIPHERTEXT = re.compile(r"ENC\[AES256_GCM,data:[\w+/=]*,iv:[\w+/=]+,tag:[\w+/=]+,type:\w+\]")
_HAS_METADATA = re.compile(rb'^(?:sops_|\s*"?)mac"?\s*[:=]\s*"?ENC\[AES256_GCM,', re.MULTILINE)

Format = Literal["json", "yaml", "dotenv", "binary"]


@dataclass(frozen=True)
class EncryptedFile:
    """What one run of `sops` decrypts."""

    tree: str = field(repr=False)  # as JSON, without the `sops` section
    metadata: str = field(repr=False)  # that section, as JSON
    format: Format = "json"  # of the plain text


class Ciphertext(str):
    """One value of a Secret. The keys that open it are no part of its text, so that
    `sops updatekeys` makes no new revision."""

    file: EncryptedFile
    at: tuple[str, ...]  # in the file's tree; empty for all of the file

    @staticmethod
    def of(text: str, file: EncryptedFile, *at: str) -> "Ciphertext":
        value = Ciphertext(text)
        value.file, value.at = file, at
        return value


def is_encrypted(content: bytes) -> bool:
    return MARK.encode() in content and bool(_HAS_METADATA.search(content))


def has_ciphertext(content: Manifest) -> bool:
    """Of a Secret's content, or of a revision's copy of it."""
    return any(isinstance(each, Ciphertext) for each in content.get("data", {}).values())


def without_metadata(document: Document) -> Document:
    """SOPS adds its section to every document of a file, also where it encrypts nothing."""
    if "sops" not in document.value:
        return document
    return replace(document, value={k: v for k, v in document.value.items() if k != "sops"})


def values_of(secret: Manifest) -> dict[tuple[str, str], Ciphertext]:
    """Those that the document's own `sops` section is for, by field and key."""
    if not isinstance(metadata := secret.get("sops"), dict):
        return {}
    found = {
        (name, key): text
        for name, key, text in entries_of(secret)
        if _CIPHERTEXT.fullmatch(text) and not isinstance(text, Ciphertext)
    }
    tree = {name: {k: v for (at, k), v in found.items() if at == name} for name in FIELDS}
    file = _all_of(tree, metadata)
    return {at: Ciphertext.of(text, file, *at) for at, text in found.items()}


def entries_of(secret: Manifest) -> Iterator[tuple[str, str, str]]:
    """(field, key, text), of a Secret that is yet to be checked."""
    for name in FIELDS:
        if isinstance(entries := secret.get(name), dict):
            yield from ((name, k, v) for k, v in entries.items() if isinstance(v, str))


def decoded(text: str) -> bytes:
    """Empty unless it is base64."""
    with suppress(ValueError):
        return base64.b64decode(text)
    return b""


def read_file(content: bytes, path: str) -> Ciphertext:
    """A whole encrypted file as one value. Its text is the file without the `sops` section."""
    text, is_json = content.decode(errors="replace"), content.lstrip().startswith(b"{")
    format_: Format
    if re.search("^sops_mac=", text, re.MULTILINE):
        lines = (x.partition("=") for x in text.splitlines() if x and not x.startswith("#"))
        pairs = {name: value.replace("\\n", "\n") for name, _, value in lines}
        tree = {k: v for k, v in pairs.items() if not k.startswith("sops_")}
        metadata = _nested({k[5:]: v for k, v in pairs.items() if k not in tree}, path)
        shown = "".join(f"{k}={v}".replace("\n", "\\n") + "\n" for k, v in tree.items())
        format_ = "dotenv"
    else:
        documents = [] if "\n[sops]\n" in text else read_documents(content, path)
        if len(documents) != 1 or not isinstance(dig(documents[0].value, "sops"), dict):
            message = f"this SOPS ciphertext is INI, or has several documents; {_AS_A_WHOLE}"
            raise Invalid(Problem(Place(path), message))
        tree, metadata = without_metadata(documents[0]).value, documents[0].value["sops"]
        shown = json.dumps(tree)
        is_binary = is_json and list(tree) == ["data"] and not path.endswith(".json")
        format_ = "binary" if is_binary else "json" if is_json else "yaml"
    if any(name.casefold() == "sops" for name in tree):  # sops may take it for more keys
        raise Invalid(Problem(Place(path), f"this has a key that SOPS reserves; {_AS_A_WHOLE}"))
    return Ciphertext.of(shown, EncryptedFile(json.dumps(tree), json.dumps(metadata), format_))


def variables_of(whole: Ciphertext) -> Iterator[Ciphertext]:
    """Each encrypted value of an env file."""
    if whole.file.format == "dotenv":
        tree = {k: v for k, v in json.loads(whole.file.tree).items() if _CIPHERTEXT.fullmatch(v)}
        file = _all_of(tree, json.loads(whole.file.metadata))
        yield from (Ciphertext.of(text, file, name) for name, text in tree.items())


def _all_of(tree: Manifest, metadata: Manifest) -> EncryptedFile:
    """For values that were picked out, so the file's rule of what is encrypted is dropped."""
    keys = {name: value for name, value in metadata.items() if "encrypted_" not in name}
    return EncryptedFile(json.dumps(tree), json.dumps(keys | {"encrypted_regex": ".*"}))


def _nested(flat: dict[str, str], path: str) -> Manifest:
    """An env file spells `age[0].enc` as `age__list_0__map_enc`."""

    def listed(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if all(name.isdecimal() for name in value):
            return [listed(value[name]) for name in sorted(value, key=lambda x: (len(x), x))]
        return {name: listed(inner) for name, inner in value.items()}

    top: Manifest = {}
    for name, text in flat.items():
        *steps, last = re.split("__list_|__map_", name)
        holder = top
        for step in steps:
            if not isinstance(holder := holder.setdefault(step, {}), dict):
                raise Invalid(Problem(Place(path), "its `sops_` lines are damaged; restore them"))
        holder[last] = text
    return {name: listed(value) for name, value in top.items()}


def split_secret(document: Document) -> tuple[Document, dict[str, Ciphertext]]:
    """The Secret with its encrypted values left empty, and those values by key."""
    rest, own = without_metadata(document), values_of(document.value)
    found: dict[str, Ciphertext] = {}
    for name, key, text in entries_of(document.value):
        found.pop(key, None)  # stringData wins
        if encrypted := own.get((name, key)) or _carried(document, name, key, text):
            if encrypted.at and not encrypted.endswith(",type:str]"):
                advice = "must be text: put it in quotes, with `sops edit`"
                raise Invalid(fault(document, (name, key), advice))
            found[key] = encrypted
            rest = replace(rest, value=rest.value | {name: rest.value[name] | {key: ""}})
    return rest, found


def _carried(document: Document, name: str, key: str, text: str) -> Ciphertext | None:
    """A value that brings its own keys."""
    if isinstance(text, Ciphertext):
        return text
    content = decoded(text) if name == "data" else text.encode(errors="replace")
    try:
        if is_encrypted(content):
            return read_file(content, key)
    except Invalid as error:
        raise Invalid(fault(document, (name, key), error.problems[0].message)) from None
    if _CIPHERTEXT.search(text + content.decode("latin-1")):
        raise Invalid(fault(document, (name, key), _WITHOUT_KEYS))
    return None


def refuse_ciphertext(document: Document) -> None:
    value = document.value
    for location in _encrypted(value, ()):
        raise Invalid(fault(document, location, REFUSAL))
    binary = value.get("binaryData")
    for name, text in binary.items() if isinstance(binary, dict) else ():
        if _CIPHERTEXT.search(decoded(str(text)).decode("latin-1")):
            raise Invalid(fault(document, ("binaryData", name), REFUSAL))


def _encrypted(value: Any, at: Location) -> Iterator[Location]:
    if isinstance(value, str) and _CIPHERTEXT.search(value):
        yield at
    elif isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _encrypted(inner, (*at, step))
