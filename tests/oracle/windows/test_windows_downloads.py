"""ridge.exe against the mock hub: its cache, and Windows's certificates and proxy."""

import hashlib
import ssl
import struct
import subprocess

import pytest
from hub_user import FILE, User, check_cache_without_links, cut_at, gguf_bytes, status
from mock_hub import Hub, Server, object_id, tunnel_to

CONNECTIONS = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Internet Settings\Connections"
ROOTS = r"HKCU\Software\Microsoft\SystemCertificates\Root\Certificates"


@pytest.fixture
def hub(tmp_path):
    with Hub({FILE: gguf_bytes(tmp_path, "wanted")}) as server:
        yield server


@pytest.fixture
def user(ridge, hub, tmp_path):
    """The cache's paths are longer than 260 characters."""
    return User(ridge, hub, tmp_path / ("Ж 日本語 " * 15).strip() / ("long" * 30))


def test_a_cut_download_resumes(ridge, hub, user):
    hub.faults = [cut_at(1000), cut_at(500), status(404)]
    user.run("pull", "owner/repo", status=1)
    assert not list(user.stored.glob("snapshots/*/*"))
    path = user.run("pull", "owner/repo")
    assert [request.first_byte for request in hub.storage.requests] == [0, 1000, 1500, 1500]
    assert path.strip() == ridge.spelt(user.stored / "snapshots" / hub.commit / FILE) and len(path) > 260
    assert user.snapshot() == hub.files and "wanted" in user.tensors(path.strip())


def test_a_damaged_start_is_replaced(hub, user):
    (user.stored / "blobs").mkdir(parents=True)
    (user.stored / "blobs" / f"{object_id(FILE, hub.files[FILE])}.incomplete").write_bytes(b"wrong")
    user.run("pull", "owner/repo")
    assert user.snapshot() == hub.files


def test_the_cache_is_shared_and_holds_each_file_once(hub, user, tmp_path, monkeypatch):
    check_cache_without_links(user, hub, tmp_path, monkeypatch)


@pytest.mark.parametrize("name", ["C:m-Q4_K_M.gguf", "aux.Q4_K_M.gguf", "a./m-Q4_K_M.gguf"])
def test_a_name_that_windows_forbids_is_refused(hub, user, name):
    hub.files = {name: hub.files[FILE]}
    assert f"Windows cannot store a file named {name}" in user.run("pull", "owner/repo", status=2)
    assert not hub.storage.requests


def test_rm_enters_no_linked_folder(ridge, user, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine.gguf").write_text("precious")
    (ridge.on_host(user.run("pull", "owner/repo")).parent / "folder").symlink_to(outside)
    # Wine shows a Unix link as a junction, but cannot remove it.
    assert "not empty" in user.run("rm", "owner/repo", "--all", status=2)
    assert (outside / "mine.gguf").read_text() == "precious"


def certify(path, issuer, *extensions):
    """A key and its certificate, followed by the issuer's."""
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", "-subj", f"/CN={path.stem}"]
    request += [word for text in extensions for word in ("-addext", text)] + (["-CA", issuer] if issuer else [])
    path.write_text(subprocess.run(request, check=True, capture_output=True, text=True).stdout)
    if issuer:
        path.write_text(path.read_text() + certificate_in(issuer))
    return path


def certificate_in(path):
    text = path.read_text()
    return text[text.index(ssl.PEM_HEADER) : text.index(ssl.PEM_FOOTER)] + ssl.PEM_FOOTER + "\n"


def test_windows_judges_the_certificate(ridge, hub, user, tmp_path):
    root = certify(tmp_path / "root.pem", None)
    middle = certify(tmp_path / "middle.pem", root)
    leaf = certify(tmp_path / "leaf.pem", middle, "subjectAltName=DNS:localhost", "basicConstraints=CA:FALSE")
    der = ssl.PEM_cert_to_DER_cert(certificate_in(root))
    stored = ("REG_BINARY", (struct.pack("<III", 32, 1, len(der)) + der).hex())
    with Hub(hub.files, leaf) as secure:
        user.env["HF_ENDPOINT"] = secure.url.replace("127.0.0.1", "localhost")
        assert "Windows does not vouch" in user.run("list", "owner/repo", status=2)
        with ridge.registry(rf"{ROOTS}\{hashlib.sha1(der).hexdigest().upper()}", Blob=stored):
            assert "another host" in user.run("list", "owner/repo", status=2, HF_ENDPOINT=secure.url)
            assert not secure.requests
            assert "Q4_K_M" in user.run("list", "owner/repo")
            other = certify(tmp_path / "other.pem", None)
            assert "other.pem does not vouch" in user.run("list", "owner/repo", status=2, SSL_CERT_FILE=other)
        assert "Q4_K_M" in user.run("list", "owner/repo", SSL_CERT_FILE=root)


def test_the_proxy_in_windows_settings_is_used(ridge, hub, user, tmp_path):
    certificate = certify(tmp_path / "hub.pem", None, "subjectAltName=IP:127.0.0.1")
    with Hub(hub.files, certificate) as secure, Server(tunnel_to(secure)) as proxy:
        user.env |= {"HF_ENDPOINT": secure.url, "SSL_CERT_FILE": certificate}
        # The record that the Settings app keeps: a version, a count of changes, "use a proxy", and three texts.
        texts = [f"https=127.0.0.1:{proxy.server_port}".encode(), b"<-loopback>", b""]
        record = struct.pack("<III", 0x46, 1, 3) + b"".join(struct.pack("<I", len(text)) + text for text in texts)
        with ridge.registry(CONNECTIONS, DefaultConnectionSettings=("REG_BINARY", record.hex())):
            user.run("list", "owner/repo", NO_PROXY="127.0.0.1")
            assert not proxy.requests
            user.run("pull", "owner/repo")
    assert f"127.0.0.1:{secure.storage.server_port}" in {request.path for request in proxy.requests}
    assert user.snapshot() == hub.files
