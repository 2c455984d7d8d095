import io
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.core.errors import BadInput
from reconciler.fetching import archives
from reconciler.fetching.cache import FetchCache
from reconciler.fetching.sources import Download, GitSource

SIZE = 100_000


def entry(number):
    return GitSource("a", f"v{number}"), Download(f"id{number}", bytes([number]) * SIZE)


def test_the_least_recently_used_archive_goes_and_its_digest_stays(tmp_path):
    cache = FetchCache(tmp_path, max_bytes=7 * SIZE)
    for number in range(6):
        cache.put(*entry(number))
    for path in (tmp_path / "archives").iterdir():
        os.utime(path, (1, 1 + path.read_bytes()[0]))
    cache.get(entry(0)[0])
    cache.put(*entry(6))
    assert {path.read_bytes()[0] for path in (tmp_path / "archives").iterdir()} == {
        0,
        2,
        3,
        4,
        5,
        6,
    }

    (tmp_path / "archives").rename(tmp_path / "gone")
    assert (cache.get(entry(6)[0]), cache.digest_of(entry(6)[0])) == (None, "id6")


def test_those_who_share_a_full_cache_read_a_whole_archive_or_none(tmp_path):
    def work(turn):
        cache, (source, download) = FetchCache(tmp_path, max_bytes=8 * SIZE), entry(turn % 12)
        cache.put(source, download)
        return cache.get(source) in (download, None)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(200)))


def archive(name, size=0):
    packed, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = size
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(bytes(size)))
    return packed.getvalue()


@pytest.mark.parametrize("name", ["/etc/a", "top/../../a", "top\\..\\..\\a"])
def test_an_archive_names_nothing_outside_itself(name):
    with pytest.raises(BadInput, match="outside itself"):
        archives.unpack(archive(name))


@pytest.mark.parametrize(
    "bomb", [archive("top/a", 200_000), archive("top/" + "a" * 200_000)], ids=["file", "name"]
)
def test_an_archive_unpacks_within_a_bound(bomb, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100_000)
    with pytest.raises(BadInput, match="larger than"):
        archives.unpack(bomb)
