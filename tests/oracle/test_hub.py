"""Downloads from a mock hub, and the cache that Ridge shares with huggingface_hub."""

import base64
import resource
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import filelock
import huggingface_hub
import pytest
from hub_user import FILE, FOLDER, SHARDS, User, cut_at, gguf_bytes, status
from mock_hub import Hub, Server, object_id, tunnel_to


@pytest.fixture
def model(tmp_path):
    return partial(gguf_bytes, tmp_path)


@pytest.fixture
def hub(model):
    with Hub({FILE: model("wanted")}) as server:
        yield server


@pytest.fixture
def user(ridge, hub, tmp_path):
    return User(ridge, hub, tmp_path / "home")


def test_huggingface_hub_reads_what_ridge_downloads(hub, user):
    hub.files = FOLDER | {"README.md": b"no", "onnx/model.safetensors": b"no", "pytorch_model.bin": b"no"}
    user.open()
    assert user.snapshot() == FOLDER
    hub.requests.clear()
    huggingface_hub.hf_hub_download("owner/repo", SHARDS["a"], cache_dir=user.cache, endpoint=hub.url, token=False)
    assert {request.command for request in hub.requests + hub.storage.requests[2:]} == {"HEAD"}

    hub.requests.clear()
    user.tensors()
    assert not hub.requests


def test_ridge_reads_what_huggingface_hub_downloads(hub, user):
    hub.files = dict(FOLDER)
    options = {"cache_dir": user.cache, "endpoint": hub.url, "token": False}
    huggingface_hub.snapshot_download("owner/repo", ignore_patterns="chat_template.jinja", **options)
    hub.requests.clear()
    user.open(HF_HUB_OFFLINE=1)
    assert not hub.requests

    user.open()
    assert [Path(request.path).name for request in hub.requests if "/resolve/" in request.path] == [
        "chat_template.jinja"
    ]
    assert user.snapshot() == FOLDER


def test_a_quantisation_is_chosen_by_name(hub, user, model):
    names = ["m-BF16", "m-F16", "m-Q4_K_M", "m-UD-Q4_K_M", "m.q8_0", "mmproj-F16", "two words#1-Q6_K"]
    hub.files = {f"{name}.gguf": model(f"<{name}>") for name in names}
    assert "<m-Q4_K_M>" in user.open()
    assert list(user.snapshot()) == ["m-Q4_K_M.gguf"]
    choices = {"f16": "m-F16", "Q8_0": "m.q8_0", "UD-Q4_K_M": "m-UD-Q4_K_M", "m-BF16.gguf": "m-BF16", "Q6_K": names[-1]}
    for quant, name in choices.items():
        assert f"<{name}>" in user.open(f"owner/repo:{quant}")
    assert user.open("owner/repo:Q2_K", status=2).endswith("one of BF16, F16, Q4_K_M, Q6_K, UD-Q4_K_M, q8_0")


def test_all_parts_of_a_split_model_arrive(hub, user, model):
    parts = [model(f"<part{n}>", {"split.no": n, "split.count": 2}) for n in range(2)]
    hub.files = {f"Q8_0/m-0000{n + 1}-of-00002.gguf": part for n, part in enumerate(parts)}
    assert "<part1>" in user.open("owner/repo:Q8_0")
    assert user.snapshot() == hub.files


def test_the_cache_works_without_the_hub_and_outlasts_a_new_commit(hub, user, model):
    assert "HF_HUB_OFFLINE" in user.open(status=2, HF_HUB_OFFLINE=1)
    user.open()
    hub.files, hub.commit = {"m-Q8_0.gguf": model("newer")}, "3" * 40
    assert "newer" in user.open("owner/repo:Q8_0")
    hub.__exit__()
    done = user.ridge("inspect", "owner/repo:Q4_K_M", "--tensors", env=user.env)
    assert "wanted" in done.stdout and f"{FILE}, since cannot reach" in done.stderr
    assert f"cannot reach {hub.url}" in user.open("owner/repo:Q6_K", status=1)


def test_the_cache_is_where_the_variables_say(user, tmp_path):
    user.open(HF_HUB_CACHE=tmp_path / "a")
    user.open(HF_HOME=None, XDG_CACHE_HOME=tmp_path / "b")
    user.open(HF_HOME=None, XDG_CACHE_HOME=None, HOME=tmp_path / "c")
    user.open(HF_HOME="~/hf", HOME=tmp_path / "d")
    found = {str(path.parents[1].relative_to(tmp_path)) for path in tmp_path.rglob("blobs")}
    assert found == {"a", "b/huggingface/hub", "c/.cache/huggingface/hub", "d/hf/hub"}


def test_a_broken_download_resumes(hub, user):
    hub.faults = [cut_at(1000), status(429, Retry_After=0), cut_at(500), status(404)]
    assert "s3cret" not in user.open(status=1)
    assert not list(user.stored.glob("snapshots/*/*"))
    user.open()
    assert [request.first_byte for request in hub.storage.requests] == [0, 1000, 1000, 1500, 1500]
    assert user.snapshot() == hub.files


def test_every_download_names_a_range(hub, user):
    user.open()
    assert [request.headers["Range"] for request in hub.storage.requests] == ["bytes=0-"]


def test_the_hub_says_how_long_to_wait(ridge, hub, user):
    asked = []

    def limited(request):
        asked.append(time.monotonic())
        if len(asked) == 1:
            return request.reply(429, headers={"RateLimit": '"resolvers";r=7;t=250, "api";r=0;t=1'})
        return hub.route(request)

    hub.answer = limited
    assert "waiting 2 s" in ridge("pull", "owner/repo", env=user.env).stderr
    assert asked[1] - asked[0] >= 2
    hub.answer = status(429, RateLimit='"api"; r=0; t=3599')
    assert user.run("list", "owner/repo", status=1).endswith("try again in 3600 s")


@pytest.mark.parametrize(
    "address",
    [
        "hf.co/owner/repo:Q8_0",
        "https://huggingface.co/owner/repo/tree/main/big",
        "https://huggingface.co/owner/repo/blob/main/big/two%20words-Q8_0.gguf",
        "{mirror}/owner/repo/resolve/main/big/two%20words-Q8_0.gguf?download=true",
    ],
)
def test_an_address_names_a_model(hub, user, model, address):
    hub.files["big/two words-Q8_0.gguf"] = model("named")
    address = address.format(mirror=hub.url)
    assert "named" in user.open(address)
    user.run("rm", address)
    assert not user.stored.exists()


def test_an_address_keeps_its_branch_or_commit(hub, user, model):
    user.open()
    hub.branch, hub.commit, hub.files[FILE] = "refs/pr/1", "3" * 40, model("proposed")
    address = "hf.co/owner/repo/blob/{}/" + FILE
    assert "proposed" in user.open(address.format("refs%2Fpr%2F1"))
    assert "no such branch" in user.open(address.format("other"), status=2)
    hub.requests.clear()
    assert "wanted" in user.tensors()
    assert all("proposed" in user.tensors(address.format(revision)) for revision in ("refs%2Fpr%2F1", hub.commit))
    assert "is not the Hugging Face hub" in user.tensors(f"{hub.storage.url}/owner/repo", status=2)
    assert not hub.requests
    assert set(next(iter(huggingface_hub.scan_cache_dir(user.cache).repos)).refs) == {"main", "refs/pr/1"}


def test_a_ud_file_stands_in_only_where_the_hub_has_no_other(hub, user, model):
    hub.files = {f"m-{quant}.gguf": model(f"<{quant}>") for quant in ["Q4_0", "Q6_K", "UD-Q6_K", "UD-Q4_K_M"]}
    assert "<UD-Q4_K_M>" in user.open("owner/repo:Q4_K_M") and "<UD-Q6_K>" in user.open("owner/repo:UD-Q6_K")
    hub.requests.clear()
    assert "<UD-Q4_K_M>" in user.tensors("owner/repo:Q4_K_M") and "<UD-Q4_K_M>" in user.tensors()
    assert not hub.requests
    assert "<Q6_K>" in user.tensors("owner/repo:Q6_K")
    user.run("rm", "owner/repo:Q4_K_M")
    assert list(user.snapshot()) == ["m-UD-Q6_K.gguf"]


def test_a_server_may_ignore_the_range(hub, user):
    hub.faults = [cut_at(1000), lambda request, content: request.reply(200, content)]
    user.open()
    assert user.snapshot() == hub.files


@pytest.mark.parametrize(("change", "cause"), [(lambda c: c[:-1] + b"!", "checksum"), (lambda c: c + b"!", "longer")])
def test_wrong_bytes_are_never_kept(hub, user, change, cause):
    hub.faults = [lambda request, content: request.send_file(change(content))]
    assert cause in user.open(status=1)
    assert not any(path.stat().st_size for path in user.stored.glob("*/*") if path.is_file())
    user.open()
    assert user.snapshot() == hub.files


def test_a_damaged_start_from_an_earlier_run_is_replaced(hub, user):
    (user.stored / "blobs").mkdir(parents=True)
    (user.stored / "blobs" / f"{object_id(FILE, hub.files[FILE])}.incomplete").write_bytes(bytes(700))
    user.open()
    assert [request.first_byte for request in hub.storage.requests] == [700, 0]
    assert user.snapshot() == hub.files


def test_a_full_disk_loses_nothing(ridge, hub, user):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    env = {name: str(value) for name, value in user.env.items() if value is not None}
    done = subprocess.run([ridge.path, "pull", "owner/repo"], env=env, preexec_fn=limit_files, capture_output=True)
    assert done.returncode == 2 and b"make room" in done.stderr
    user.open()
    assert [request.first_byte for request in hub.storage.requests] == [0, 5000]


def test_a_file_larger_than_the_disk_is_refused_at_once(hub, user):
    hub.entry = lambda path: Hub.entry(hub, path) | {"size": 1 << 60}
    assert "set HF_HOME to another disk" in user.open(status=2)
    assert not hub.storage.requests


def test_downloads_wait_for_the_lock_and_happen_once(hub, user):
    listed = threading.Semaphore(0)
    hub.entry = lambda path: listed.release() or Hub.entry(hub, path)
    lock = user.cache / ".locks" / user.stored.name / f"{object_id(FILE, hub.files[FILE])}.lock"
    with ThreadPoolExecutor() as pool:
        with filelock.FileLock(lock):
            runs = [pool.submit(user.open) for _ in range(3)]
            assert all(listed.acquire(timeout=60) for _ in runs)
            with pytest.raises(TimeoutError):
                runs[0].result(timeout=0.3)
            assert not hub.storage.requests
        assert all("wanted" in run.result() for run in runs)
    assert len(hub.storage.requests) == 1


@pytest.mark.parametrize("saved", [False, True])
def test_only_the_hub_sees_the_token(hub, user, saved):
    user.home.mkdir()
    (user.home / "token").write_text("hf_saved\n")
    user.open(HF_TOKEN=None if saved else "hf_given")
    assert {r.headers["Authorization"] for r in hub.requests} == {"Bearer hf_saved" if saved else "Bearer hf_given"}
    assert [r.headers["Authorization"] for r in hub.storage.requests] == [None]


def test_refusals_name_their_cause(hub, user):
    assert "check the spelling" in user.open("owner/misspelt", status=2)
    assert "holds characters" in user.open(status=2, HF_TOKEN="hf_a\r\nX-Other: b")
    assert "HF_ENDPOINT is not a web address" in user.open(status=2, HF_ENDPOINT="nonsense")
    hub.requests.clear()
    assert "does not exist" in user.tensors("models/absent.gguf", status=2)
    assert not hub.requests

    hub.resolve = status(401, X_Error_Code="GatedRepo")
    assert "accept its terms" in user.open(status=2)
    hub.answer = status(429, Retry_After=3600)
    assert "limiting requests" in user.open(status=1)
    hub.answer = status(302, Location="/again")
    assert "without end" in user.open(status=1)
    hub.answer = lambda request: request.reply(200, b"<html>Log in to the hotel's network</html>")
    assert "does not answer like" in user.open(status=1)


def test_names_from_the_server_stay_inside_the_cache(hub, user, model, tmp_path):
    content = model("outside")
    for path in ["../../../../../out-Q8_0.gguf", f"{tmp_path}/out-Q8_0.gguf", "a/../../out-Q8_0.gguf"]:
        hub.files = {path: content}
        assert "holds neither" in user.open("owner/repo:Q8_0", status=2)
    hub.files = FOLDER | {"model.safetensors.index.json": b'{"weight_map": {"a": "../../../../../out.safetensors"}}'}
    assert "is not a safetensors file of its folder" in user.open(status=2)
    hub.files = {FILE: content}
    hub.entry = lambda path: Hub.entry(hub, path) | {"lfs": {"oid": "../../../../out".ljust(64, "t")}}
    assert "holds neither" in user.open(status=2)
    hub.commit = "../../../../out".ljust(40, "t")
    assert "does not answer like" in user.open(status=1)
    assert not list(tmp_path.rglob("out*"))


def make_certificate(path, address):
    request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    names = ["-subj", "/CN=mock", "-addext", f"subjectAltName=IP:{address}"]
    path.write_bytes(subprocess.run([*request, *names, "-keyout", "-"], check=True, capture_output=True).stdout)
    return path


@pytest.fixture
def certificate(tmp_path):
    return make_certificate(tmp_path / "mock.pem", "127.0.0.1")


@pytest.fixture
def secure_hub(hub, user, certificate):
    with Hub(hub.files, certificate) as server:
        user.env |= {"HF_ENDPOINT": server.url, "SSL_CERT_FILE": certificate}
        user.env |= dict.fromkeys(["SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
        yield server


def test_certificates_are_checked(hub, secure_hub, user, certificate, tmp_path):
    assert "does not vouch" in user.open(status=2, SSL_CERT_FILE=None)
    assert "cannot read certificates" in user.open(status=2, SSL_CERT_FILE=tmp_path / "absent.pem")
    other = make_certificate(tmp_path / "other.pem", "127.0.0.2")
    with Hub(hub.files, other) as impostor:
        assert "another host" in user.open(status=2, HF_ENDPOINT=impostor.url, SSL_CERT_FILE=other)
    assert not secure_hub.requests and not impostor.requests

    secure_hub.faults = [status(302, Location=f"{hub.storage.url}/{FILE}")]
    assert "not encrypted" in user.open(status=1)
    assert not hub.storage.requests
    assert "wanted" in user.open(SSL_CERT_FILE=None, REQUESTS_CA_BUNDLE=certificate)


def test_only_the_proxy_sees_its_password(secure_hub, user, tmp_path):
    with Server(status(407)) as proxy:
        user.env["https_proxy"] = proxy.url.replace("//", "//me:p%40ss@")
        line = user.open(status=2)
        assert "HTTP 407" in line and "p%40ss" not in line and "p@ss" not in line
        proxy.requests.clear()
        user.open(no_proxy="example.invalid, 127.0.0.1", HF_HOME=tmp_path / "direct")
        assert not proxy.requests

        proxy.answer = tunnel_to(secure_hub)
        user.open(HF_TOKEN="hf_given")
    credentials = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert {(r.headers["Proxy-Authorization"], r.headers["Authorization"]) for r in proxy.requests} == {
        (credentials, None)
    }
    assert not any(r.headers["Proxy-Authorization"] for r in secure_hub.requests + secure_hub.storage.requests)
