"""What the tests of downloads share: a user with a cache of their own, small files, and faults for the mock hub."""

import json
import os

import gguf_writer
import huggingface_hub
import numpy as np
import safetensors.numpy

FILE = "m-Q4_K_M.gguf"
SHARDS = {"a": "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
FOLDER = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
    "model.safetensors.index.json": json.dumps({"weight_map": SHARDS}).encode(),
} | {file: safetensors.numpy.save({name: np.ones(8, np.float32)}) for name, file in SHARDS.items()}


def without_hub_settings():
    """The changes to the environment that take away the developer's own cache, token and proxy."""
    return dict.fromkeys(
        n for n in os.environ if n.upper().startswith(("HF_", "HUGGING")) or n.upper().endswith("_PROXY")
    )


class User:
    """Someone with an empty cache, whose only hub is the mock."""

    def __init__(self, ridge, hub, home):
        self.ridge, self.home, self.cache = ridge, home, home / "hub"
        self.stored = self.cache / "models--owner--repo"
        own = {"HF_HOME": home, "HF_ENDPOINT": hub.url, "HOME": home, "OLLAMA_MODELS": home, "XDG_CONFIG_HOME": home}
        self.env = without_hub_settings() | own

    def run(self, *arguments, status=0, **env):
        """What Ridge prints, or its complaint."""
        done = self.ridge(*arguments, env=self.env | env, status=status)
        return done.stderr.splitlines()[-1] if status else done.stdout

    def tensors(self, model="owner/repo", **options):
        return self.run("inspect", model, "--tensors", **options)

    def open(self, model="owner/repo", **options):
        """Pulls the model, and lists its tensors."""
        printed = self.run("pull", model, **options)
        return printed if options.get("status") else self.tensors(printed.strip())

    def snapshot(self):
        """The files that huggingface_hub finds in the cache, with their contents."""
        scan = huggingface_hub.scan_cache_dir(self.cache)
        assert not scan.warnings
        main = next(iter(scan.repos)).refs["main"]
        return {str(f.file_path.relative_to(main.snapshot_path)): f.file_path.read_bytes() for f in main.files}


def gguf_bytes(folder, name, keys=None):
    """A GGUF with one tensor, by whose name it can be recognised."""
    values = np.random.default_rng(1).random(50_000, np.float32)
    gguf_writer.write(folder / "made.gguf", {"general.architecture": "llama"} | (keys or {}), {name: values})
    return (folder / "made.gguf").read_bytes()


def cut_at(count):
    return lambda request, content: request.send_file(content, cut_at=count)


def status(code, **headers):
    return lambda request, _=None: request.reply(code, headers={k.replace("_", "-"): v for k, v in headers.items()})


def check_cache_without_links(user, hub, folder, monkeypatch):
    """Ridge and huggingface_hub take turns with a split model, as they do on Windows."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_SYMLINKS", True)
    names = [f"Q8_0/m-0000{number}-of-00002.gguf" for number in (1, 2)]

    def part(number, tensor):
        return gguf_bytes(folder, tensor, {"split.no": number, "split.count": 2})

    def download(name):
        huggingface_hub.hf_hub_download("owner/repo", name, cache_dir=user.cache, endpoint=hub.url, token=False)

    def fetched_by(action):
        hub.storage.requests.clear()
        action()
        return [request.path[1:].split("?")[0] for request in hub.storage.requests if request.command == "GET"]

    hub.files = {names[0]: part(0, "first"), names[1]: part(1, "older")}
    download(names[0])
    assert fetched_by(lambda: user.run("pull", "owner/repo")) == [names[1]]
    assert fetched_by(lambda: download(names[1])) == [] and user.snapshot() == hub.files

    hub.commit, hub.files[names[1]] = "3" * 40, part(1, "newer")  # which has the same size
    assert fetched_by(lambda: user.run("pull", "owner/repo")) == [names[1]]
    assert user.snapshot() == hub.files and "newer" in user.tensors()
    assert not any(path.is_symlink() for path in user.stored.rglob("*")) and not list(user.stored.glob("blobs/*"))

    on_disk = sum({path.stat().st_ino: path.stat().st_size for path in user.stored.rglob("*.gguf")}.values())
    assert on_disk == len(hub.files[names[0]]) + 2 * len(hub.files[names[1]])
    assert [entry["bytes"] for entry in json.loads(user.run("list", "--json"))] == [on_disk]
    assert json.loads(user.run("rm", "owner/repo", "--json")) == {"freed_bytes": on_disk}
    assert not user.stored.exists()
