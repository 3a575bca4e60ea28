"""A home folder with Ollama's store, LM Studio's folder and a settings file, all written by hand."""

import hashlib
import json
import os

from hub_user import without_hub_settings

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def chatml(*turns):
    """The prompt for these pairs of a role and its text."""
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns) + "<|im_start|>assistant\n"


def contents(folder):
    """To show that nothing under it has changed."""
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in folder.rglob("*")}


class Home:
    def __init__(self, ridge, folder):
        self.ridge, self.folder, self.store = ridge, folder, folder / ".ollama" / "models"
        unset = dict.fromkeys(["XDG_CONFIG_HOME", "XDG_CACHE_HOME"])
        self.env = without_hub_settings() | unset | {"HOME": folder, "OLLAMA_MODELS": self.store, "HF_HUB_OFFLINE": 1}

    def whole_env(self, **changes):
        return {name: str(value) for name, value in (os.environ | self.env | changes).items() if value is not None}

    def write(self, path, content):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.folder / path

    def settings(self, text):
        return self.write(".config/ridge/models.toml", text)

    def blob(self, content):
        """Stores text, bytes or JSON, and gives its digest."""
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        digest = hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
        self.write(self.store / "blobs" / f"sha256-{digest}", content)
        return f"sha256:{digest}"

    def manifest(self, config=None, **layers):
        listed = [{"mediaType": f"application/vnd.ollama.image.{k}", "digest": self.blob(v)} for k, v in layers.items()]
        return {"schemaVersion": 2, "config": {"digest": self.blob(config or {})}, "layers": listed}

    def add(self, name, manifest=None, folder="manifests/registry.ollama.ai/library", **layers):
        """Puts a model into Ollama's store."""
        text = manifest if isinstance(manifest, str) else json.dumps(manifest or self.manifest(**layers))
        return self.write(self.store / folder / name.replace(":", "/"), text)

    def cache(self, repository, *files, content):
        """Puts files into the Hugging Face cache."""
        folder = f".cache/huggingface/hub/models--{repository.replace('/', '--')}"
        self.write(f"{folder}/refs/main", "1" * 40)
        return [self.write(f"{folder}/snapshots/{'1' * 40}/{file}", content) for file in files]

    def run(self, *arguments, stdin="", **env):
        return self.ridge(*arguments, stdin=stdin, env=self.env | env)

    def refusal(self, *arguments):
        return self.ridge.refusal(*arguments, env=self.env)

    def listed(self, **env):
        return {row["name"]: row for row in json.loads(self.run("list", "--json", **env).stdout)}

    def prompt(self, model, request, *flags, route="/api/chat"):
        body = json.dumps(request if isinstance(request, dict) else {"messages": request})
        return self.run("render", model, "-", "--route", route, *flags, stdin=body).stdout

    def reply(self, model, prompt, *flags):
        return json.loads(self.run("run", model, prompt, "--device", "cpu", "-t", 1, "--json", *flags).stdout)

    def described(self, model, *flags):
        return json.loads(self.run("inspect", model, "--device", "cpu", "--json", *flags).stdout)
