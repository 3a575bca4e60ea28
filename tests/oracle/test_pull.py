"""pull, list and rm, against a mock hub and in the cache that Ridge shares with huggingface_hub."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from hub_user import FILE, FOLDER, SHARDS, User, check_cache_without_links, cut_at, gguf_bytes, status
from huggingface_hub.utils import _shared_blobs as shared_blobs
from mock_hub import Hub, object_id, xet_hash

PARTS = [f"Q8_0/m-0000{number}-of-00002.gguf" for number in (1, 2)]


@pytest.fixture
def hub(tmp_path):
    files = {FILE: gguf_bytes(tmp_path, "wanted")}
    files |= {name: gguf_bytes(tmp_path, name, {"split.no": n, "split.count": 2}) for n, name in enumerate(PARTS)}
    with Hub(files | FOLDER) as server:
        yield server


@pytest.fixture
def user(ridge, hub, tmp_path):
    return User(ridge, hub, tmp_path / "home")


def states(user, *repository):
    return {entry["name"]: entry["state"] for entry in json.loads(user.run("list", *repository, "--json"))}


def stored_bytes(user):
    return sum(blob.stat().st_size for blob in user.stored.glob("blobs/*"))


def test_pull_prints_the_path_and_list_shows_names_that_work_offline(hub, user):
    assert user.run("list") == "" and user.run("list", "--json") == "[]\n"
    assert Path(user.run("pull", "owner/repo").strip()).read_bytes() == hub.files[FILE]
    for quant in ["q8_0", "safetensors"]:
        user.run("pull", f"owner/repo:{quant}")
    assert user.snapshot() == hub.files

    hub.requests.clear()
    listed = json.loads(user.run("list", "--json"))
    assert [entry["name"] for entry in listed] == ["owner/repo:Q4_K_M", "owner/repo:Q8_0", "owner/repo:safetensors"]
    assert sum(entry["bytes"] for entry in listed) == sum(map(len, hub.files.values()))
    for entry in listed:
        assert user.tensors(entry["name"]) == user.tensors(entry["path"])
        assert json.loads(user.run("pull", entry["name"], "--json", HF_HUB_OFFLINE=1)) == {"path": entry["path"]}
    assert not hub.requests


def test_list_shows_what_a_repository_offers(hub, user):
    hub.files |= {name: hub.files[FILE] for name in ["a-F16.gguf", "b-F16.gguf", "mmproj-F16.gguf", "m.mq4"]}
    user.run("pull", "owner/repo:Q8_0")
    absent = [f"owner/repo:{quant}" for quant in ["safetensors", "Q4_K_M", "a-F16.gguf", "b-F16.gguf", "mq4"]]
    absent.append("owner/repo:mmproj-F16.gguf")
    assert states(user, "owner/repo") == dict.fromkeys(absent, "absent") | {"owner/repo:Q8_0": "cached"}
    size = sum(len(hub.files[part]) for part in PARTS) / 1024
    largest = user.run("list", "owner/repo").splitlines()[-2]
    assert largest.split() == [
        "owner/repo:Q8_0",
        f"{size:.1f}",
        "KiB",
        "cached",
    ]
    assert user.run("pull", "owner/repo:MQ4").endswith("/m.mq4\n")


def test_pull_takes_a_new_revision_and_fetches_only_what_changed(hub, user, tmp_path):
    user.run("pull", "owner/repo:Q8_0")
    hub.commit = "3" * 40
    hub.files[PARTS[1]] = gguf_bytes(tmp_path, "newer", {"split.no": 1, "split.count": 2})
    hub.storage.requests.clear()
    user.run("pull", "owner/repo:Q8_0")
    assert "newer" in user.tensors("owner/repo:Q8_0") and len(hub.storage.requests) == 1

    [entry] = json.loads(user.run("list", "--json"))
    assert entry["bytes"] == stored_bytes(user)
    assert json.loads(user.run("rm", entry["name"], "--json")) == {"freed_bytes": entry["bytes"]}
    assert not user.stored.exists()


def test_a_cache_without_symbolic_links_is_shared_and_holds_each_file_once(user, hub, tmp_path, monkeypatch):
    user.env["HF_HUB_DISABLE_SYMLINKS"] = 1
    check_cache_without_links(user, hub, tmp_path, monkeypatch)


def test_without_symbolic_links_those_of_huggingface_hub_stay_whole(user, hub):
    old = Path(huggingface_hub.hf_hub_download("owner/repo", FILE, cache_dir=user.cache, endpoint=hub.url, token=False))
    hub.commit = "3" * 40
    hub.storage.requests.clear()
    new = Path(user.run("pull", "owner/repo", HF_HUB_DISABLE_SYMLINKS=1).strip())
    assert old.is_symlink() and not new.is_symlink() and new.samefile(old) and not hub.storage.requests
    assert json.loads(user.run("rm", "owner/repo", "--json")) == {"freed_bytes": len(hub.files[FILE])}
    assert not user.stored.exists()


def test_a_pull_that_fails_says_so_and_loses_nothing(hub, user, tmp_path):
    user.run("pull", "owner/repo")
    hub.commit, hub.files[FILE] = "3" * 40, gguf_bytes(tmp_path, "newer")
    hub.faults = [lambda request, content: request.send_file(content[:-1] + b"!")]
    assert "wrong checksum" in user.run("pull", "owner/repo", status=1)
    hub.faults = [cut_at(1000), status(429, Retry_After=3600)]
    assert "limiting requests" in user.run("pull", "owner/repo", status=1)
    assert "wanted" in user.tensors()
    assert states(user) == {"owner/repo:Q4_K_M": "cached", "owner/repo": "unfinished"}

    hub.storage.requests.clear()
    user.run("pull", "owner/repo")
    assert "newer" in user.open() and [request.first_byte for request in hub.storage.requests] == [1000]


def test_two_pulls_of_a_split_model_fetch_each_part_once_and_rm_leaves_them_alone(hub, user):
    started, go_on = threading.Event(), threading.Event()

    def slowly(request, content):
        request.send_file(content, cut_at=1000)
        started.set()
        go_on.wait(60)
        request.wfile.write(content[1000:])

    hub.faults = [slowly]
    with ThreadPoolExecutor() as pool:
        pulls = [pool.submit(user.run, "pull", "owner/repo:Q8_0") for _ in range(2)]
        assert started.wait(60)
        refusals = [user.run("rm", "owner/repo", *flags, status=2) for flags in ([], ["--all"])]
        go_on.set()
        assert pulls[0].result() == pulls[1].result()
    assert all("another program is downloading" in line for line in refusals)
    assert user.snapshot() == {part: hub.files[part] for part in PARTS} and len(hub.storage.requests) == 2


def test_a_set_that_lacks_a_part_is_unfinished(hub, user):
    hub.faults = [cut_at(None), cut_at(1000), status(404)]
    user.run("pull", "owner/repo:Q8_0", status=1)
    assert states(user) == {"owner/repo:Q8_0": "unfinished", "owner/repo": "unfinished"}
    user.run("rm", "owner/repo")
    assert not user.stored.exists()


def test_a_published_file_that_is_cut_short_is_reported(hub, user):
    hub.files[FILE] = hub.files[FILE][:-100]
    assert "100 of its" in user.run("pull", "owner/repo", status=2)


def test_rm_removes_one_model_of_what_huggingface_hub_downloaded(hub, user):
    hub.files |= {"README.md": b"mine", "twin-Q6_K.gguf": hub.files[FILE]}
    huggingface_hub.snapshot_download("owner/repo", cache_dir=user.cache, endpoint=hub.url, token=False, max_workers=1)
    assert "several cached models" in user.run("rm", "owner/repo", status=2)
    assert "`ridge list`" in user.run("rm", "owner/repo:Q2_K", status=2)
    assert user.snapshot() == hub.files

    left = dict(hub.files)
    for quant, files in {"q4_k_m": [FILE], "Q8_0": PARTS, "safetensors": FOLDER}.items():
        user.run("rm", f"owner/repo:{quant}")
        left = {name: content for name, content in left.items() if name not in files}
        assert user.snapshot() == left and stored_bytes(user) == sum(map(len, left.values()))
    user.run("rm", "owner/repo", "--all")
    assert not huggingface_hub.scan_cache_dir(user.cache).repos


def test_rm_touches_nothing_outside_the_cache(hub, user, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine-Q6_K.gguf").write_text("precious")
    snapshot = Path(user.run("pull", "owner/repo:safetensors").strip())
    (snapshot / "mine-Q6_K.gguf").symlink_to(outside / "mine-Q6_K.gguf")
    (snapshot / "folder").symlink_to(outside)
    user.run("rm", "owner/repo:Q6_K")
    assert (snapshot / SHARDS["a"]).exists()
    for name in [outside / "mine-Q6_K.gguf", "../outside", "owner/..", "repo"]:
        assert "give it as owner/repo" in user.run("rm", name, "--all", status=2)
    user.run("rm", "owner/repo", "--all")
    assert (outside / "mine-Q6_K.gguf").read_text() == "precious" and not user.stored.exists()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("mtp", "mtp-m-Q4_K_M.gguf"),
        ("mtp", "MTP/m-MTP-Q4_K_M.gguf"),
        ("mmproj", "mmproj-m-Q4_K_M.gguf"),
        ("dflash", "m-dflash-Q4_K_M.gguf"),
        ("imatrix", "imatrix.dat"),
    ],
)
def test_a_companion_is_pulled_listed_and_removed_but_never_taken_for_the_model(hub, user, kind, name):
    hub.files[name] = b"anything"
    assert user.run("pull", f"owner/repo:{kind}") == user.run("pull", f"owner/repo:{name}")
    assert user.snapshot() == {name: b"anything"}
    assert "wanted" in user.tensors() and "wanted" in user.tensors("owner/repo:Q4_K_M")
    user.run("pull", "owner/repo")
    kinds = {entry["name"]: entry["kind"] for entry in json.loads(user.run("list", "--json"))}
    assert kinds == {"owner/repo:Q4_K_M": "model", f"owner/repo:{name}": kind}
    user.run("rm", "owner/repo")
    assert list(user.snapshot()) == [name]
    user.run("rm", f"owner/repo:{name}")
    assert not user.stored.exists()


def share(user, folder, content, stored_as=None):
    """Has huggingface_hub move a repository's blob into its shared store. Returns the blob and the store's file."""
    blob, name = user.cache / folder / "blobs" / object_id(FILE, content), xet_hash(content)
    blob.parent.mkdir(parents=True, exist_ok=True)
    blob.write_bytes(stored_as or content)
    assert shared_blobs.publish_blob_to_shared_store(
        blob_path=str(blob), xet_hash=name, cache_dir=user.cache, expected_size=len(content)
    )
    return blob, blob.resolve()


@pytest.mark.parametrize("flags", [[], ["--all"]])
def test_rm_frees_a_shared_file_with_its_last_link(hub, user, flags):
    content = hub.files[FILE]
    other, stored = share(user, "datasets--someone--else", content)
    hub.has_xet = True
    for is_last in (False, True):
        user.run("pull", "owner/repo")
        assert not hub.storage.requests and [entry["bytes"] for entry in json.loads(user.run("list", "--json"))] == [
            len(content)
        ]
        if is_last:
            other.unlink()
            assert shared_blobs.sweep_shared_blob(stored, cache_dir=user.cache) == 0, "it must know of Ridge's link"
        freed = json.loads(user.run("rm", "owner/repo", "--json", *flags))["freed_bytes"]
        assert (freed >= len(content), stored.exists(), user.stored.exists()) == (is_last, not is_last, False)


def test_a_damaged_shared_file_is_not_used(hub, user):
    content, hub.has_xet = hub.files[FILE], True
    share(user, "models--someone--else", content, stored_as=content[:-1] + b"!")
    assert Path(user.run("pull", "owner/repo").strip()).read_bytes() == content
