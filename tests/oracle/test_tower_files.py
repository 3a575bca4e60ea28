"""How a model's vision tower is found, refused, downloaded and removed."""

import json
from pathlib import Path

import gguf_writer
import pytest
from hub_user import FILE, FOLDER, User
from mock_hub import Hub
from other_stores import Home
from seeing import answer, plain, showing, write_seeing
from serving import Server, user
from vision_models import read_gguf

LM_STUDIO = ".lmstudio/models/maker/Sky-GGUF"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The bytes of a model, of its tower, of both in one file as Ollama stores them, and of a wider model's tower."""
    folder = tmp_path_factory.mktemp("seeing")
    model, tower = map(read_gguf, write_seeing(folder))
    vision = {key.replace("clip.", "qwen35."): value for key, value in tower[0].items() if ".vision." in key}
    gguf_writer.write(folder / "both.gguf", model[0] | vision, model[1] | tower[1])
    wider = {name: tower[1][name].repeat(2, axis=0) for name in ("mm.2.weight", "mm.2.bias")}
    gguf_writer.write(folder / "wider.gguf", tower[0] | {"clip.vision.projection_dim": 128}, tower[1] | wider)
    return {path.stem: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def home(ridge, tmp_path):
    return Home(ridge, tmp_path)


def tower_of(home, model, *flags):
    found = home.described(model, *flags)["vision_tower"]
    return found and Path(found["mmproj"] or "its own").name


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        (["mmproj-F32.gguf", "mmproj-Q8_0.gguf", "mmproj-F16.gguf", "mmproj-BF16.gguf"], "mmproj-F16.gguf"),
        (["Sea-Q4_0.gguf", "mmproj-Sea-F16.gguf", "Sky.mmproj-Q8_0.gguf"], "Sky.mmproj-Q8_0.gguf"),
        (["Sky-Tuned-Q4_0.gguf", "mmproj-Sky-Tuned-F16.gguf"], None),
        (["Sea-Q4_0.gguf", "mmproj-Moon-F16.gguf"], None),
        (["Sky-Q8_0.gguf", "mmproj-Base-F16.gguf"], "mmproj-Base-F16.gguf"),
        (["mmproj-F16.gguf.part"], None),
    ],
)
def test_the_tower_beside_a_model_is_chosen_by_its_name(home, made, beside, expected):
    for name in beside:
        home.write(name, made["mmproj" if "mmproj" in name else "model"])
    assert tower_of(home, home.write("Sky-Q4_K_M.gguf", made["model"])) == expected


def test_a_tower_that_does_not_belong_is_refused_only_if_it_was_named(home, made):
    model = home.write("Q8_0/sky.gguf", made["model"])
    wrong = {
        "mmproj-F16.gguf": made["wider"],
        "mmproj-BF16.gguf": made["mmproj"][:-99],
        "mmproj-F32.gguf": made["model"],
    }
    for name, content in wrong.items():
        path = home.write(name, content)
        for command in (["inspect", model], ["run", model, "Hi"], ["serve", model, "--port", 0]):
            assert name in home.refusal(*command, "--device", "cpu", "--mmproj", path)
    notes = home.run("inspect", model, "--device", "cpu").stderr
    assert "left out" in notes and "mmproj-F16.gguf" in notes and "width 128" in notes
    assert home.reply(model, "Hi", "-n", 1)["tokens"]
    home.write("mmproj-Q8_0.gguf", made["mmproj"])
    assert tower_of(home, model) == "mmproj-Q8_0.gguf" and tower_of(home, model, "--mmproj", "none") is None
    assert "one model" in home.refusal("serve", "--mmproj", path)


def test_a_server_finds_the_towers_of_every_store_and_says_which_models_see(home, made):
    layered = home.add("layer:1b", model=made["model"], projector=made["mmproj"])
    home.add("combined:1b", model=made["both"])
    home.add("blind:1b", model=made["model"])
    home.add("foreign:1b", model=made["model"], projector=made["wider"])
    home.write(f"{LM_STUDIO}/Sky-Q4_0.gguf", made["model"])
    home.write(f"{LM_STUDIO}/mmproj-Sky-F16.gguf", made["mmproj"])
    home.write(".config/ridge/eyes.gguf", made["mmproj"])
    home.settings(
        "aliases = {given = 'blind:1b', closed = 'layer:1b'}\n"
        "models.given.mmproj = 'eyes.gguf'\nmodels.closed.mmproj = 'none'"
    )
    seeing = {"layer:1b", "combined:1b", "maker/Sky-GGUF:Q4_0", "given"}
    assert {name for name in home.listed() if tower_of(home, name)} == seeing
    with Server(None, "-c", 512, env=home.whole_env()) as server:
        tags = server.json("/api/tags")["models"]
        assert {tag["name"] for tag in tags if "vision" in tag["capabilities"]} == seeing and len(tags) == 7
        listed = server.json("/v1/models")["data"]
        assert {each["id"] for each in listed if "image" in each["input_modalities"]} == seeing
        chances = []
        for name in (tag["name"] for tag in tags):
            assert ("vision" in server.json("/api/show", {"model": name})["capabilities"]) == (name in seeing)
            assert answer(server, [user("Hi")], model=name)["chances"]
            if name in seeing:
                chances.append(answer(server, [showing(plain(1))], model=name)["chances"])
            else:
                server.ask("/v1/chat/completions", {"model": name, "messages": [showing(plain(1))], "max_tokens": 1})
        assert server.metric("images_encoded_total") == len(seeing)
        assert all(each == pytest.approx(chances[0], abs=1e-5) for each in chances)

        home.add("blind:1b", layered.read_text())
        assert answer(server, [showing(plain(1))], model="blind:1b")["chances"] == pytest.approx(chances[0], abs=1e-5)


def test_a_tower_is_downloaded_with_the_first_model(ridge, made, tmp_path):
    towers = dict.fromkeys(["mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-Q8_0.gguf"], made["mmproj"])
    with Hub({FILE: made["model"], "m-Q8_0.gguf": made["model"] + bytes(32)} | towers) as hub:
        someone = User(ridge, hub, tmp_path)
        someone.run("pull", "owner/repo", "--no-mmproj")
        assert set(someone.snapshot()) == {FILE}
        someone.run("run", "owner/repo:Q8_0", "Hi", "-n", 1, "--device", "cpu")
        someone.run("pull", "owner/repo")
        assert set(someone.snapshot()) == {FILE, "m-Q8_0.gguf", "mmproj-F16.gguf"}
        assert json.loads(someone.run("inspect", "owner/repo", "--device", "cpu", "--json"))["vision_tower"]

        someone.run("rm", "owner/repo", "--all")
        someone.run("run", "owner/repo", "Hi", "-n", 1, "--device", "cpu", "--mmproj", "owner/repo:BF16")
        assert set(someone.snapshot()) == {FILE, "mmproj-BF16.gguf"}


def test_a_tower_that_cannot_be_used_is_not_downloaded(ridge, made, tmp_path):
    with Hub({FILE: made["model"], "mmproj-F16.gguf": made["wider"]}) as hub:
        someone = User(ridge, hub, tmp_path)
        assert "mmproj-F16.gguf was not downloaded" in ridge("pull", "owner/repo", env=someone.env).stderr
        assert set(someone.snapshot()) == {FILE}


def test_a_folder_comes_with_the_settings_for_its_images(ridge, tmp_path):
    files = FOLDER | {"preprocessor_config.json": b"{}", "processor_config.json": b"{ }"}
    with Hub(files) as hub:
        someone = User(ridge, hub, tmp_path)
        someone.run("pull", "owner/repo", "--force")
        assert someone.snapshot() == files
