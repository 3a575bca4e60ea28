"""The container's entry script, and the Containerfile's steps in a bare root, which needs no container engine."""

import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request

import pytest
from program import ROOT
from serving import STRICT_XML, user, write_reciter

ENTRY = ROOT / "packaging" / "container_entry"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@pytest.fixture
def enter(tmp_path):
    """Runs the entry script with a `ridge` that prints its arguments and its input."""
    (tmp_path / "ridge").write_text('#!/bin/sh\necho "$@" $(cat)')
    (tmp_path / "ridge").chmod(0o755)

    def run(*words, **variables):
        variables |= {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{PATH}"}
        return subprocess.check_output([ENTRY, *words], env=variables, input="", text=True).split()

    return run


def test_a_server_gets_a_private_key_that_lasts(enter, tmp_path):
    key = tmp_path / ".config/ridge/key"
    assert enter("serve", "m") == ["serve", "--host=0.0.0.0", "--api-key-file", str(key), "m"]
    first = key.read_text()
    assert re.fullmatch("[0-9a-f]{64}", first) and key.stat().st_mode & 0o077 == 0
    assert enter("serve", "--host", "::", RIDGE_API_KEY="") == ["serve", "--api-key-file", str(key), "--host", "::"]
    assert key.read_text() == first


def test_a_given_key_and_other_commands_are_passed_on(enter):
    assert enter("serve", RIDGE_API_KEY="$(a)") == ["serve", "--host=0.0.0.0", "--api-key-file", "-", "$(a)"]
    assert enter("serve", "--api-key=k") == ["serve", "--host=0.0.0.0", "--api-key=k"]
    assert enter("list") == ["list"]


class Image:
    """Follows the Containerfile in a folder."""

    def __init__(self, root, context):
        self.root, self.context, self.variables, self.settings = root, context, {"PATH": PATH}, {"USER": "0:0"}
        text = (ROOT / "packaging/Containerfile").read_text().replace("\\\n", "")
        for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            if step := getattr(self, f"do_{word.lower()}", None):
                step(rest)
            else:
                self.settings[word] = rest

    def do_from(self, image):
        suite = re.fullmatch(r"debian:(\w+)-slim", image)[1]
        subprocess.run(["debootstrap", "--variant=minbase", suite, self.root], env=self.variables, check=True)
        # Debian's image lists its sources in this form.
        old = self.root / "etc/apt/sources.list"
        sources = f"Types: deb\nURIs: {old.read_text().split()[1]}\nSuites: {suite} {suite}-updates\nComponents: main\n"
        (self.root / "etc/apt/sources.list.d/debian.sources").write_text(sources)
        old.unlink()
        shutil.copy("/etc/hosts", self.root / "etc")

    def do_copy(self, paths):
        pattern, folder = paths.split()
        assert f"!{pattern}" in (ROOT / ".dockerignore").read_text().split()
        (source,) = self.context.glob(pattern)
        shutil.copy(source, self.root / folder.lstrip("/"))

    def do_run(self, script):
        subprocess.run(self.command("sh", "-c", script), env=self.variables, check=True)

    def do_env(self, assignment):
        self.variables.update([assignment.split("=")])

    def command(self, *words):
        return ["chroot", f"--userspec={self.settings['USER']}", self.root, *words]

    def output(self, *words):
        return subprocess.check_output(self.command(*words), env=self.variables, text=True)


def call(port, key, path, body=None):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode())
    request.add_header("x-api-key", key)
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))


@pytest.mark.slow
@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("debootstrap", path=PATH), reason="needs root and debootstrap"
)
def test_the_image_serves_a_model_that_arrives_in_its_volume(tmp_path):
    (tmp_path / "packaging").symlink_to(ENTRY.parent)
    packing = ["cpack", "--config", ROOT / "build/CPackConfig.cmake", "-G", "DEB", "-B", tmp_path / "dist"]
    subprocess.run(packing, check=True)
    image = Image(tmp_path / "root", tmp_path)
    assert image.output("id", "-un") == "ridge\n"
    assert int(image.output("dpkg-query", "-Wf", "${Version}", "mesa-vulkan-drivers").split(".")[0]) >= 26
    assert "not found" not in image.output("ldd", "/usr/lib/x86_64-linux-gnu/libvulkan_radeon.so")

    words = [*json.loads(image.settings["ENTRYPOINT"]), *json.loads(image.settings["CMD"]), "--port", "0", "--json"]
    with subprocess.Popen(image.command(*words), env=image.variables, stdout=subprocess.PIPE) as server:
        try:
            port = int(json.loads(server.stdout.readline())["url"].removeprefix("http://0.0.0.0:"))
            with pytest.raises(urllib.error.HTTPError, match="401"):
                call(port, "", "/v1/models")
            key = image.output("cat", "/data/.config/ridge/key")
            assert call(port, key, "/v1/models")["data"] == []

            snapshot = f"{image.settings['VOLUME']}/.cache/huggingface/hub/models--owner--repo/snapshots/{'1' * 40}"
            image.output("mkdir", "-p", snapshot)
            write_reciter(image.root / snapshot[1:] / "m-F32.gguf", {"@hi": "</think>Hello."}, STRICT_XML.read_text())
            reply = call(port, key, "/v1/chat/completions", {"model": "owner/repo:F32", "messages": [user("@hi")]})
            assert reply["choices"][0]["message"]["content"] == "Hello."
        finally:
            server.terminate()
    assert server.returncode == 0
