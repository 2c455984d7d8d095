"""Takes SOPS files through a build without decrypting them.

Kustomize may merge values from files with different keys into one Secret, and would put a file's
`sops` section into a generated Secret and into the hash in its name. So a generator gets only the
ciphertext, and after the build each value is given the keys of the file that it came from.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from reconciler.core.errors import Invalid
from reconciler.core.objects import dig, digest
from reconciler.declarations.tree import content_of
from reconciler.renderers.kustomize.inputs import BuildInputs
from reconciler.spec import sops
from reconciler.spec.reader import read_documents
from reconciler.spec.sops import Ciphertext


def for_a_generator(content: bytes, path: str) -> bytes:
    return sops.read_file(content, path).encode() if sops.is_encrypted(content) else content


def ciphertexts_in(inputs: BuildInputs, output: list[bytes]) -> dict[bytes, Ciphertext]:
    """By their text. Other files than the generators' are read only if the output needs them."""
    has_resources = any(sops.MARK.encode() in text for text in output)
    paths = sorted(inputs.files if has_resources else inputs.secret)
    return {each.encode(): each for path in paths for each in _of_file(inputs, path)}


def _of_file(inputs: BuildInputs, path: str) -> Iterator[Ciphertext]:
    if not sops.is_encrypted(content := content_of(path, inputs.files[path])):
        return
    if path in inputs.secret:
        yield (whole := sops.read_file(content, path))
        yield from sops.variables_of(whole)
        return
    with suppress(Invalid):  # a ConfigMap's file, which is refused there
        for document in read_documents(content, path):
            if dig(document.value, "kind") == "Secret":
                yield from sops.values_of(document.value).values()


def with_keys(built: Any, known: Mapping[bytes, Ciphertext]) -> Any:
    for name, key, value in list(_found(built, known)):
        built = built | {name: built[name] | {key: value}}
    return built


def keys_for(built: Any, known: Mapping[bytes, Ciphertext]) -> str:
    """A hash of them, since they may change while the built text stays the same."""
    keys = [value.file.metadata for _, _, value in _found(built, known)]
    return digest(keys) if keys else ""


def _found(built: Any, known: Mapping[bytes, Ciphertext]) -> Iterator[tuple[str, str, Ciphertext]]:
    if known and dig(built, "kind") == "Secret":
        for name, key, text in sops.entries_of(built):
            if value := known.get(text.encode(errors="replace")) or known.get(sops.decoded(text)):
                yield name, key, value
