"""Where ridge.exe finds models and settings, and how it reads Windows's paths."""

import json
import shutil

import pytest
from other_stores import Home
from serving import user

SETTINGS = "AppData/Local/ridge/models.toml"


@pytest.fixture
def home(ridge):
    home = Home(ridge, ridge.profile)
    home.env = {"HF_HUB_OFFLINE": 1}
    yield home
    for name in (".ollama", ".lmstudio", ".cache", "AppData/Local/ridge", "models"):
        shutil.rmtree(home.folder / name, ignore_errors=True)


def test_other_programs_models_are_found(ridge, home, reciter, tmp_path):
    weights = reciter.read_bytes()
    home.add("sky:9b", model=weights, params={"num_ctx": 512})
    [cached] = home.cache("owner/repo", "Q8_0/m-Q8_0.gguf", content=weights)
    usual = home.write(".lmstudio/models/studio/usual/m-Q4_0.gguf", weights)
    moved = home.write(tmp_path / "Модели LM" / "studio" / "moved" / "m-Q4_0.gguf", weights)
    home.write(".lmstudio/settings.json", json.dumps({"downloadsFolder": ridge.spelt(moved.parents[2])}))
    [blob] = [path for path in home.store.glob("blobs/*") if path.stat().st_size == len(weights)]
    expected = {"sky:9b": blob, "owner/repo:Q8_0": cached, "studio/usual:Q4_0": usual, "studio/moved:Q4_0": moved}
    assert {name: row["path"] for name, row in home.listed().items()} == {
        name: ridge.spelt(path) for name, path in expected.items()
    }
    assert home.described("sky:9b")["context"] == 512

    elsewhere = home.store.rename(tmp_path / "my store")
    assert "sky:9b" in home.listed(OLLAMA_MODELS=f'"{ridge.spelt(elsewhere)}"')  # as cmd's `set` keeps it


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_as_notepad_and_powershell_save_them(ridge, home, reciter, encoding):
    home.write("models/m.gguf", reciter.read_bytes())
    lines = ["[aliases]", f"far = '{ridge.spelt(reciter)}'", r"near = '~\models\m.gguf'", "[models.far]", "context=256"]
    home.write(SETTINGS, "\r\n".join(lines).encode(encoding))
    assert home.described("far")["context"] == 256
    assert home.listed()["near"]["path"] == ridge.spelt(home.folder / "models" / "m.gguf")


def test_notepads_own_ending_is_pointed_out(home):
    home.write(f"{SETTINGS}.txt", "")
    assert "rename it to models.toml" in home.refusal("list")


def test_a_path_is_not_taken_for_a_name(ridge, home, reciter):
    home.write("models/m.gguf", reciter.read_bytes())
    for path in (r"~\models\m.gguf", ridge.spelt(reciter).replace("\\", "/"), "\\\\?\\" + ridge.spelt(reciter)):
        assert home.described(path)["architecture"] == "llama"
    for path in (r"D:\absent", r"owner\repo"):
        line = home.refusal("inspect", path)
        assert path in line and "Hugging Face" not in line


def test_a_requests_name_opens_no_file_outside_the_catalogue(ridge, home, reciter):
    [cached] = home.cache("owner/repo", "m-Q8_0.gguf", content=reciter.read_bytes())
    outside = home.write("models/m.gguf", reciter.read_bytes())
    path, climb = ridge.spelt(outside), "..\\" * 6 + r"models\m.gguf"
    names = [path, path.replace("\\", "/"), "\\\\?\\" + path, r"~\models\m.gguf", f"owner/repo:{climb}"]
    with ridge.serve("-c", 256, env=home.env) as server:
        for name in [*names, f"owner/repo:{path}", ridge.spelt(cached), r"owner\repo", "NUL"]:
            server.json("/v1/chat/completions", {"model": name, "messages": [user("[text]")]}, 404)
            server.json("/api/show", {"model": name}, 404)
        server.chat([user("[text]")], model="owner/repo")
