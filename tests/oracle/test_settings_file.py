"""models.toml: aliases, and each model's settings."""

import re

import pytest
from other_stores import CHATML, Home, chatml
from program import ROOT
from serving import STRICT_XML, user, write_reciter


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("weights") / "model.gguf", {"<sky>": "Blue."}, CHATML).read_bytes()


@pytest.fixture
def home(ridge, tmp_path, weights):
    home = Home(ridge, tmp_path)
    home.add("sky:9b", model=weights, system="Theirs.", params={"num_ctx": 512, "temperature": 0.25, "top_k": 3})
    return home


def chosen(home, *arguments):
    described = home.described(*arguments)
    return described["context"], described["kv"], described["sampling"]["temperature"], described["sampling"]["top_k"]


def test_flags_win_over_the_file_and_the_file_over_ollama(home):
    home.settings("""
        [models.mine]
        temperature = 0.75
        system = "Mine."
        [models."SKY:9b"]
        temp = 0.5
        kv = "q8"
        top_k = 5
        system = ""
        [aliases]
        mine = "sky:9b"
    """)
    assert chosen(home, "sky:9b") == (512, "q8", 0.5, 5)
    assert chosen(home, "Mine:latest") == (512, "q8", 0.75, 5)
    assert chosen(home, "mine", "--kv", "f16", "-c", 128) == (128, "f16", 0.75, 5)
    assert home.prompt("sky:9b", [user("Go")]) == chatml(("user", "Go"))
    assert home.prompt("mine", [user("Go")]) == chatml(("system", "Mine."), ("user", "Go"))
    assert chosen(home, "sky:9b", "--config", home.write("empty.toml", "")) == (512, "f16", 0.25, 3)


def test_aliases_of_paths_and_of_models_that_are_absent(home, weights):
    file = home.write("files/m.gguf", weights)
    home.write(".config/ridge/short.jinja", "> {{ messages[-1].content }}")
    home.settings("""
        aliases = { "sky:9b" = "~/files/m.gguf", near = "../../files/m.gguf", far = "owner/repo", typo = "nowhere" }
        models."~/files/m.gguf" = { context = 256, template = "short.jinja" }
        models.naer = { context = 64 }
    """)
    for name in ("sky:9b", "near", file):
        assert (home.described(name)["context"], home.prompt(name, [user("Go")])) == (256, "> Go")
    rows = home.listed()
    assert {name: row["state"] for name, row in rows.items()} == {
        "far": "unusable",
        "near": "cached",
        "sky:9b": "cached",
        "typo": "unusable",
    }
    assert rows["far"]["alias_of"] == "owner/repo"
    assert "line 4: no model here is named naer; did you mean near?" in home.run("list").stderr
    assert "line 2: typo stands for nowhere" in home.refusal("run", "typo", "a")
    assert "owner/repo is neither a path here nor in" in home.refusal("run", "far", "a")
    assert "near is an alias" in home.refusal("rm", "near") and file.exists()


@pytest.mark.parametrize("line", ["think = false", "no-think = true", "no_think = 'true'"])
def test_a_switch_is_true_or_false_and_yields_to_its_opposite(home, line):
    home.settings(f"[models.'sky:9b']\n{line}\ntemplate = '{STRICT_XML}'")
    prompts = [home.prompt("sky:9b", [user("Go")], *flags) for flags in ([], ["--no-think"], ["--think"])]
    assert prompts[0] == prompts[1] != prompts[2]


def test_a_setting_starts_no_download(home):
    home.settings("[models.'sky:9b']\nmtp = 'owner/head'")
    assert "owner/head is neither a path here nor in the cache" in home.refusal("run", "sky:9b", "a")


MISTAKES = {
    "[models.a]\n\ncontxt = 5": "line 3: 'contxt' is not a model's setting; did you mean context?",
    "[models.a]\nnum_ctx = 5": "line 2: 'num_ctx' is not a model's setting; did you mean context?",
    "[models.a]\nport = 5": "line 2: 'port' is not a model's setting",
    "[models.a]\ncontext = 0": "line 2: context cannot be '0'; give a whole number",
    "[models.a]\ntemp = nan": "line 2: temp cannot be 'nan'",
    "[models.a]\nvram = 12": "line 2: vram cannot be '12'; give a size with its unit",
    "[models.a]\nthink = 'yes'": "line 2: think cannot be 'yes'; give true or false",
    "[models.a]\nkv = []": "line 2: kv cannot be a list",
    "[models.a]\nseed = 1979-05-27": "line 2: 'seed' cannot have such a value",
    "[models.a]\nmessage = ['pirate: Ahoy']": "line 2: message cannot be 'pirate: Ahoy'",
    "[models.a]\ntemp = 1\ntemperature = 1": "line 3: temp is set twice",
    "[models.qwen3.5]\ntemp = 1": "line 1: '5' is a table and no setting; put a name with dots in quotes",
    "[models.é]": "line 1 is not TOML",
    "[models.sky:9b]": "line 1 is not TOML",
    "\ncontext = 5": "line 2: 'context' is not known here",
    "[models]\ncontext = 5": "line 2: 'context' belongs to no model",
    "[aliases]\na = 5": "line 2: the alias 'a' names no model",
    "[aliases]\na = 'x'\nA = 'y'": "line 3: the alias 'A' differs from another only in spelling",
    "[aliases]\na = 'b'\nb = 'a'": "line 2: the alias 'a' names another alias",
    '[aliases]\na = "D:\\models\\a.gguf"': "line 2 is not TOML",
    '[aliases]\na = "D:\\temp\\new.gguf"': "line 2: a backslash in double quotes starts an escape",
    '[models."D:\\big.gguf"]': "line 1: a backslash in double quotes starts an escape",
    '[models.a]\nmmproj = "D:\\tower.gguf"': "line 2: a backslash in double quotes starts an escape",
    "[models.a]\nsystem = 'Café'".encode("cp1252"): "line 2 is not UTF-8",
    "a." * 100_000 + "a = 1": "line 1: the line is too long",
}


def test_a_mistake_is_refused_with_its_line(home):
    for text, expected in MISTAKES.items():
        path = home.settings(text)
        assert f"{path}, {expected}" in home.refusal("inspect", "sky:9b")
    assert "cannot read nowhere.toml" in home.refusal("list", "--config", "nowhere.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_example_works_however_it_is_saved(home, weights, encoding):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "settings.md").read_text(), re.DOTALL)[1]
    home.cache("unsloth/Qwen3.5-9B-GGUF", "m-Q4_K_M.gguf", content=weights)
    home.settings(example.replace("\n", "\r\n").encode(encoding))
    assert chosen(home, "coder")[:2] == (131072, "q8")
