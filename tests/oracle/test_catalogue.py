"""The models of Ollama and LM Studio, found by name and run where they lie."""

import json
import os

import pytest
from other_stores import CHATML, Home, chatml, contents
from serving import STRICT_XML, user, write_reciter

SCRIPTS = {"<sky>": "It is blue ### and more"}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("weights") / "model.gguf", SCRIPTS, CHATML).read_bytes()


@pytest.fixture
def home(ridge, tmp_path):
    return Home(ridge, tmp_path)


def path_of(home, name):
    return home.described(name, "-c", 64)["path"]


def test_every_store_is_listed_run_in_place_and_left_as_it_is(home, weights):
    home.add("sky:1b", model=weights, license="Free", projector="pictures")
    studio = home.write(".lmstudio/models/owner/Sky-GGUF/Sky-Q8_0.gguf", weights)
    for companion in ("mmproj-Sky-F16.gguf", "mtp-Sky-Q8_0.gguf", "Sky-DFlash-Q8_0.gguf", "Sky-Q4_0.gguf.part"):
        home.write(studio.with_name(companion), "not a model")
    home.write(studio.with_name("Sky-F16-00001-of-00002.gguf"), "half a model")
    home.cache("owner/cached", "m-Q4_K_M.gguf", "mmproj-F16.gguf", content=weights)
    home.cache("owner/Sky-DFlash", "config.json", "model.safetensors", content="{}")
    before = contents(home.folder)

    rows = home.listed()
    assert {name: (row["source"], row["kind"]) for name, row in rows.items()} == {
        "owner/cached:mmproj-F16.gguf": ("Hugging Face", "mmproj"),
        "owner/cached:Q4_K_M": ("Hugging Face", "model"),
        "owner/Sky-DFlash": ("Hugging Face", "dflash"),
        "owner/Sky-GGUF:Q8_0": ("LM Studio", "model"),
        "sky:1b": ("Ollama", "model"),
    }
    assert rows["sky:1b"]["bytes"] == len(weights) and rows["owner/Sky-GGUF:Q8_0"]["path"] == str(studio)
    assert home.run("list").stdout.splitlines()[-1].split()[::3] == ["sky:1b", "Ollama"]
    for name in ("sky:1b", "owner/Sky-GGUF:Q8_0"):
        assert home.reply(name, "<sky>")["reply"] == SCRIPTS["<sky>"]
        assert home.run("tokenize", name, "--text", "-", stdin="a").stdout.split() == ["64"]
        assert f"belongs to {rows[name]['source']}, whose files Ridge never changes" in home.refusal("rm", name)
    assert "never changes" in home.refusal("rm", "owner/Sky-GGUF", "--all")
    assert contents(home.folder) == before


def test_names_match_as_in_ollama(home, weights):
    def add(name, folder="manifests/registry.ollama.ai/library"):
        home.add(name, folder=folder, model=weights + name.encode())
        return str(home.store / "blobs" / home.blob(weights + name.encode()).replace(":", "-"))

    latest, sized = add("sky:latest"), add("sky:9b")
    theirs = add("Sea:v1", "manifests/registry.ollama.ai/someone")
    from_hub = add("Repo:Q4_K_M", "manifests/hf.co/Owner")
    (cached,) = map(str, home.cache("Owner/Repo", "m-Q4_K_M.gguf", content=weights))
    studio = str(home.write(".lmstudio/models/Owner/Other/m-UD-Q4_K_XL.gguf", weights))
    home.write(".lmstudio/models/Owner/Other/m-Q8_0.gguf", weights)
    assert set(home.listed()) >= {"sky:latest", "sky:9b", "someone/Sea:v1", "hf.co/Owner/Repo:Q4_K_M"}
    expected = {
        latest: ["sky", "SKY:Latest", "registry.ollama.ai/library/sky"],
        sized: ["library/sky:9B"],
        theirs: ["someone/sea:v1"],
        from_hub: ["hf.co/owner/repo:q4_k_m"],
        cached: ["Owner/Repo", "owner/repo:q4_k_m", "hf.co/Owner/Repo:latest"],
        studio: ["Owner/Other", "hf.co/owner/other:q4_k_xl"],
    }
    assert {
        path: [name for name in names if path_of(home, name) == path] for path, names in expected.items()
    } == expected
    assert home.refusal("run", "sky:8b", "a").endswith("did you mean sky:9b or sky:latest?")
    assert home.refusal("run", "sea", "a").endswith("did you mean someone/Sea:v1?")
    assert "`ridge list` shows" in home.refusal("run", "mountain:7b", "a")
    assert "does not download from Ollama's library" in home.refusal("pull", "mountain:7b")


def test_the_stores_places(home, weights):
    home.add("usual:latest", model=weights)
    home.store.rename(home.folder / "moved")
    assert list(home.listed(OLLAMA_MODELS="~/moved")) == ["usual:latest"]

    for number, folder in enumerate([".cache/lm-studio/models", ".lmstudio/models", "disk/models", "downloads"]):
        home.write(f"{folder}/owner/m{number}/Q4_0/m-Q4_0.gguf", "weights")
    assert list(home.listed()) == ["owner/m0:Q4_0", "owner/m1:Q4_0"]
    home.write(".lmstudio-home-pointer", f"{home.folder / 'disk'}\n")
    home.write("disk/settings.json", json.dumps({"downloadsFolder": str(home.folder / "downloads")}))
    home.write(".lmstudio/settings.json", '{"downloadsFolder": 7')
    assert list(home.listed()) == [f"owner/m{number}:Q4_0" for number in range(4)]


def test_newer_ollamas_keep_a_variant_for_each_runner(home, weights):
    def variant(runner, **layers):
        return {"runner": runner, "digest": home.blob(home.manifest(**layers))}

    absent = {"runner": "llamacpp", "digest": "sha256:" + "0" * 64}
    mlx, old, new = variant("mlx", tensor="t"), variant("ggml", model="old"), variant("llamacpp", model=weights)
    for name, variants in {"all": [mlx, old, new], "some": [absent, mlx, old], "mlx": [mlx, absent]}.items():
        home.add(f"{name}:latest", {"manifests": variants}, "manifests-v2/ollama.com/library")
    home.add("all:latest", model="left from before")
    rows = home.listed()
    assert [rows[f"{name}:latest"]["bytes"] for name in ("all", "some")] == [len(weights), 3]
    assert "is stored for MLX" in home.refusal("run", "mlx", "a")


def test_broken_entries_are_named_and_hide_no_others(home, weights):
    secret = home.write("secret.gguf", weights)
    escaping = {"mediaType": "application/vnd.ollama.image.model", "digest": "sha256-/../../../../secret.gguf"}
    lost = home.manifest(model="lost")
    (home.store / "blobs" / home.blob("lost").replace(":", "-")).unlink()
    whole = home.manifest(model=weights)
    broken = {
        "cut": ('{"layers": [', "its manifest is damaged"),
        "deep": ("[" * 100_000, "its manifest is damaged"),
        "escaping": ({"layers": [escaping]}, "its manifest is damaged"),
        "lost": (lost, "No such file"),
        "parameters": (home.manifest(model=weights, params={"num_ctx": "many"}), "parameter num_ctx is damaged"),
        "tuned": (home.manifest(model=weights, adapter="lora"), "has a LoRA adapter"),
        "split": ({"layers": whole["layers"] * 2}, "several parts"),
        "cloud": ({"layers": None}, "has no weights on this machine"),
    }
    for name, (manifest, _) in broken.items():
        home.add(f"{name}:latest", manifest)
    good = home.add("good:latest", whole)
    os.mkfifo(good.with_name("pipe"))
    good.with_name("loop").symlink_to("loop")
    home.write(good.with_name(".DS_Store"), "litter")
    home.write(good.with_name("\x1b[2J"), json.dumps(whole))

    rows = home.listed()
    assert [name for name, row in rows.items() if row["state"] != "unusable"] == ["good:latest"]
    assert len(rows) == len(broken) + 3 and str(secret) not in str(rows)
    assert "tuned:latest has a LoRA adapter" in home.run("list").stderr
    for name, (_, reason) in broken.items():
        assert reason in home.refusal("run", name, "a")


def test_ollamas_system_prompt_messages_and_parameters_apply(home, weights):
    examples = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy: <|im_end|>"}]
    sampling = {"temperature": 0, "top_k": 7, "top_p": 0.5, "min_p": 0.25, "repeat_penalty": 1.5}
    sampling |= {"presence_penalty": 0.75, "frequency_penalty": 0.125}
    others = {"num_ctx": 4096, "stop": ["###"], "seed": 12, "num_predict": 9, "num_gpu": 99, "repeat_last_n": -1}
    home.add("pirate:latest", model=weights, system="Be a pirate.", messages=examples, params=sampling | others)
    opening = [(message["role"], message["content"]) for message in examples]
    assert home.prompt("pirate", [user("Go")]) == chatml(("system", "Be a pirate."), *opening, ("user", "Go"))
    own = [{"role": "system", "content": "Be brief."}, user("Go")]
    assert home.prompt("pirate", own) == chatml(("system", "Be brief."), *opening, ("user", "Go"))
    assert home.prompt("pirate", [user("Go")], "--system", "") == chatml(*opening, ("user", "Go"))

    described = home.described("pirate")
    assert (described["context"], described["sampling"]) == (4096, sampling)
    assert home.described("pirate", "-c", 128)["context"] == 128
    reply = home.reply("pirate", "<sky>")
    assert (reply["reply"], reply["seed"]) == ("It is blue ", 12)
    assert home.run("run", "pirate", "<sky>", "--device", "cpu", "--stop", "blue #").stdout == "It is \n"
    assert [len(home.reply("pirate", "a", *flags)["tokens"]) for flags in ([], ["-n", 11])] == [9, 11]
    assert home.reply("pirate", "a", "--raw")["read_tokens"] == 1

    home.add("greedy:latest", model=weights, params={"num_ctx": 10**9, "num_predict": -1, "seed": -1, "mirostat": 2})
    assert home.described("greedy")["context"] == 131072  # as it was trained
    assert "without Ollama's mirostat" in home.run("inspect", "greedy", "--tensors").stderr


def test_a_stop_string_in_a_thought_ends_nothing(home, tmp_path):
    script = "Hm ### so\n</think>\n\nBlue ### and more"
    model = write_reciter(tmp_path / "thinker.gguf", {"<sky>": script}, STRICT_XML.read_text())
    shown = home.run("run", model, "<sky>", "--device", "cpu", "--think", "--stop", "###").stdout
    assert shown.endswith("Hm ### so\n</think>\n\nBlue \n")


def test_which_template_an_ollama_model_gets(home, weights, tmp_path):
    bare = write_reciter(tmp_path / "bare.gguf", SCRIPTS, "").read_bytes()
    restated = "<|im_start|>user {{ .Prompt }}<|im_end|><|im_start|>assistant"
    own_words = "Translate: {{ .Prompt }} ="
    usual = chatml(("user", "Go"))
    cases = [
        (weights, restated, usual),
        (weights, "{{ .Prompt }}", usual),
        (weights, "{{ if .Tools }}Call these.{{ end }}{{ range .Messages }}{{ .Content }}{{ end }}", usual),
        (weights, own_words, "Translate: Go ="),
        (bare, restated, "<|im_start|>user Go<|im_end|><|im_start|>assistant"),
    ]
    for model, template, expected in cases:
        home.add("m:latest", model=model, template=template)
        assert home.prompt("m", [user("Go")]) == expected
    assert home.prompt("m", [user("Go")], "--template", home.write("mine.jinja", CHATML)) == usual

    home.add("m:latest", model=bare, template="{{ .Prompt }}", config={"renderer": "gemma4"})
    assert "no chat template" in home.refusal("run", "m", "a")
    home.add("m:latest", model=bare, template="{{ .Prompt | shout }}")
    assert "'shout' with 1 arguments; give a Jinja template with --template" in home.refusal("run", "m", "a")
