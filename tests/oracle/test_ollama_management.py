"""Listing, describing and pulling models through Ollama's API, with its own clients."""

import json
import threading

import ollama as ollama_sdk
import pytest
from hub_user import status
from many_models import write_embedder
from mock_hub import Hub
from other_stores import CHATML, Home, chatml, contents
from real_ollama import ollama
from serving import Server, user, wait_for, write_reciter

FILE = "m-Q4_K_M.gguf"
PULL = {"model": "hf.co/owner/repo"}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    scripts = {"<sky>": "It is blue ### and more", "<pirate>": "Ahoy ### and more"}
    return write_reciter(tmp_path_factory.mktemp("weights") / "model.gguf", scripts, CHATML).read_bytes()


@pytest.fixture
def hub(weights):
    with Hub({FILE: weights}) as running:
        yield running


@pytest.fixture
def home(ridge, tmp_path, hub, weights):
    home = Home(ridge, tmp_path)
    home.env |= {"HF_HUB_OFFLINE": None, "HF_ENDPOINT": hub.url}
    parameters = {"stop": ["###"], "num_ctx": 256, "top_k": 7}
    home.add("pirate:latest", model=weights, system="<pirate>", params=parameters)
    return home


def serve(home, *flags):
    return Server(None, *flags, env=home.whole_env(), cwd=home.folder, checks_prompts=False)


def names(server):
    return [model["name"] for model in server.json("/api/tags")["models"]]


def test_the_ollama_command(home):
    with serve(home, "-c", 256) as server:

        def command(*arguments, **options):
            return ollama(server.url, home.folder, *arguments, **options)

        assert "success" in command("pull", "hf.co/owner/repo:Q4_K_M")
        assert [line.split()[0] for line in command("list").splitlines()] == [
            "NAME",
            "owner/repo:Q4_K_M",
            "pirate:latest",
        ]
        shown = " ".join(command("show", "pirate").split())
        for part in ("architecture llama", "context length 131072", 'stop "###"', "top_k 7", "System <pirate>"):
            assert part in shown
        assert command("show", "pirate", "--system").strip() == "<pirate>"
        assert "pirate" not in command("ps")
        assert "Ahoy" in command("run", "pirate", "Hello")
        assert "pirate:latest" in command("ps")
        command("stop", "pirate")
        assert "pirate" not in command("ps")
        assert "It is blue" in command("run", "hf.co/owner/repo", "<sky>")

        assert "does not download from Ollama's library" in command("run", "mountain", "Hello", status=1)
        assert "run `ridge rm`" in command("rm", "pirate", status=1)
        assert "give the model an alias" in command("cp", "pirate", "parrot", status=1)
        modelfile = home.write("Modelfile", "FROM pirate")
        assert "does not create models" in command("create", "parrot", "-f", modelfile, status=1)


def test_the_python_client(home, hub, weights):
    home.add("tuned:latest", model=weights, adapter="lora")
    home.add("junk:latest", model="no GGUF")
    home.settings("aliases.parrot = 'pirate'\nmodels.parrot.message = ['user: Hi', 'assistant: Ho']")
    digest, before = home.blob(weights), contents(home.store)
    with serve(home) as server:
        client = ollama_sdk.Client(server.url, trust_env=False)
        steps = list(client.pull("hf.co/owner/repo", stream=True))
        assert (steps[0].status, steps[-1].status) == ("pulling manifest", "success")
        assert (steps[-2].completed, steps[-2].total) == (len(weights), len(weights))
        assert steps[-2].digest == digest
        sent = hub.storage.sent_bytes
        assert client.pull("owner/repo:q4_k_m").status == client.pull("parrot").status == "success"
        assert hub.storage.sent_bytes == sent

        listed = {model.model: model for model in client.list().models}
        assert list(listed) == ["junk:latest", "owner/repo:Q4_K_M", "parrot", "pirate:latest"]
        assert (listed["parrot"].size, listed["parrot"].details.family) == (len(weights), "llama")
        assert len({model.digest for model in listed.values()}) == 4
        shown = client.show("parrot")
        assert shown.capabilities == ["completion", "tools"] and shown.template == CHATML
        assert 'MESSAGE assistant """Ho"""' in shown.modelfile and str(home.folder) not in shown.modelfile
        assert client.ps().models == []

        assert client.chat("pirate", [user("Hello")]).message.content.strip() == "Ahoy"
        assert client.generate("parrot", "Hello", options={"stop": ["more"]}).response.strip() == "Ahoy ### and"
        assert client.generate("pirate", "Hello", system="<sky>").response.strip() == "It is blue"
        assert server.chat([user("Hello")], model="PIRATE")["choices"][0]["message"]["content"].strip() == "Ahoy"
        assert {model.context_length for model in client.ps().models} == {256}
        for name, code, reason in [("pirat", 404, "pirate:latest"), ("tuned", 500, "LoRA"), ("junk", 400, "GGUF")]:
            with pytest.raises(ollama_sdk.ResponseError, match=reason) as refused:
                client.show(name)
            assert refused.value.status_code == code
    assert contents(home.store) == before


def test_a_models_system_prompt_applies_in_every_api(home):
    chat = {"messages": [user("Hello")], "max_tokens": 9}
    own = {"messages": [{"role": "system", "content": "Be brief."}, user("Hello")]}
    routes = {
        "/v1/chat/completions": (chat, own),
        "/api/chat": (chat, own),
        "/api/generate": ({"prompt": "Hello"}, {"system": "Be brief."}),
        "/v1/messages": (chat, {"system": "Be brief."}),
        "/v1/responses": ({"input": "Hello"}, {"instructions": "Be brief."}),
    }
    for route, (body, with_own) in routes.items():
        usual, replaced = (home.prompt("pirate", body | more, route=route) for more in ({}, with_own))
        assert usual == chatml(("system", "<pirate>"), ("user", "Hello")), route
        assert replaced == chatml(("system", "Be brief."), ("user", "Hello")), route
    hinted = home.prompt("pirate", chat | {"verbosity": "low"}, route="/v1/chat/completions")
    assert hinted == chatml(("system", "<pirate>\n\nKeep your answers concise."), ("user", "Hello"))
    with serve(home) as server:
        assert server.json("/v1/messages", chat | {"model": "pirate"})["content"][0]["text"] == "Ahoy "


def test_the_server_follows_changes_in_ollamas_store(home, weights):
    def reply():
        return server.chat([user("Hello")], model="pirate")["choices"][0]["message"]["content"]

    other = home.manifest(model=weights, system="<sky>", params={"num_ctx": 256})
    with serve(home) as server:
        assert reply() == "Ahoy "
        manifest = home.add("pirate:latest", other)
        assert reply() == "It is blue ### and more"
        manifest.unlink()
        server.json("/api/show", {"model": "PIRATE"}, 404)
        home.add("vectors:latest", model=write_embedder(home.folder / "e.gguf").read_bytes(), template="{{ .Prompt }}")
        assert len(server.json("/api/embed", {"model": "vectors", "input": "a"})["embeddings"][0]) == 32
        (tag,) = server.json("/api/tags")["models"]
        assert tag["capabilities"] == server.json("/api/show", {"model": "vectors"})["capabilities"] == ["embedding"]


def test_a_requests_name_opens_no_other_file_and_starts_no_download(home, hub, weights):
    secret = home.write("secret.gguf", weights)
    cached, _ = home.cache("owner/cached", FILE, "mmproj-F16.gguf", content=weights)
    home.settings("aliases.far = 'owner/repo'\nmodels.pirate.mtp = 'owner/repo'")
    blob = home.store / "blobs" / home.blob(weights).replace(":", "-")
    outside = [secret, secret.name, cached, blob, blob.name, "owner/cached:../../../../../../secret.gguf"]
    outside += ["owner/cached:mmproj", "owner/cached:mmproj-F16.gguf", "pirate:../../../../../../secret.gguf"]
    outside += ["owner/repo", "hf.co/owner/repo:Q4_K_M", f"{hub.url}/owner/repo", "pirate\0", "x" * 100_000]
    with serve(home) as server:
        for path in ("/api/show", "/api/chat", "/v1/chat/completions"):
            for name in outside:
                server.json(path, {"model": str(name), "messages": [user("a")]}, status=404)
        for name in ("far", "pirate"):
            assert "`ridge pull" in server.ask("/api/chat", {"model": name, "messages": [user("a")]}).text
    assert hub.requests == []


def test_who_may_pull(home, hub):
    with serve(home, "--allow-origin", "*", "--allow-host", "proxied.example") as server:
        for headers in ({"Origin": "http://site.example"}, {"Host": "proxied.example"}, {"X-Forwarded-For": "::1"}):
            assert "--api-key" in server.json("/api/pull", PULL, 403, headers)["error"]
        for name in (f"{hub.storage.url}/owner/repo", f"{hub.storage.url[7:]}/owner/repo", "../a/b", "/etc/a", ""):
            server.json("/api/pull", {"model": name}, 400)
        assert server.ask("/api/pull").status == 405
    with serve(home, "--api-key", "secret", "--allow-host", "proxied.example") as server:
        server.json("/api/pull", PULL, 401)
        assert hub.requests == hub.storage.requests == []
        headers = {"Authorization": "Bearer secret", "Host": "proxied.example"}
        assert server.json("/api/pull", {"name": "owner/repo", "stream": False}, 200, headers) == {"status": "success"}


def test_pulling_a_model_that_was_named_succeeds(home, hub, weights):
    with serve(home, home.write("m.gguf", weights), "--alias", "mine", "-c", 64) as server:
        assert server.events("/api/pull", {"model": "mine:latest"})[-1] == {"status": "success"}
        server.json("/api/pull", {"model": "yours"}, 400)
    assert hub.requests == []


def test_a_pull_that_fails_says_why(home, hub, weights):
    with serve(home) as server:
        assert "has no Q8_0" in server.events("/api/pull", {"model": "owner/repo:Q8_0"})[-1]["error"]
        assert "check the spelling" in server.json("/api/pull", {"model": "a/b", "stream": False}, 400)["error"]
        hub.files[FILE] = weights.replace(b"llama", b"other")
        assert 'architecture "other"' in server.events("/api/pull", PULL)[-1]["error"]
        assert hub.storage.sent_bytes < len(weights) and names(server) == ["pirate:latest"]


def test_a_pull_ends_when_its_client_leaves_and_the_next_resumes(home, hub, weights):
    released = threading.Event()

    def trickle(request, content):
        if not request.headers["Range"].endswith("-"):  # the check of its headers
            hub.faults.append(trickle)
            return request.send_file(content)
        request.send_file(content, cut_at=len(content) // 2)
        for byte in content[len(content) // 2 :]:
            request.wfile.write(bytes([byte]))
            released.wait(0.01)

    with serve(home) as server:
        hub.faults = [trickle]
        connection = server.send("/api/pull", PULL)
        with connection.getresponse() as response:
            wait_for(lambda: json.loads(response.readline()).get("completed", 0) >= len(weights) // 2)
        connection.close()
        wait_for(lambda: "cancelled" in server.log())
        assert names(server) == ["pirate:latest"]
        released.set()
        assert server.events("/api/pull", PULL)[-1] == {"status": "success"}
        assert hub.storage.requests[-1].first_byte >= len(weights) // 2


def test_a_pull_that_waits_does_not_keep_the_server_from_stopping(home, hub):
    hub.faults = [status(429, Retry_After=300)]
    with serve(home) as server:
        response = server.send("/api/pull", PULL).getresponse()
        wait_for(lambda: b"waiting 30" in response.readline())
    assert b"the server is stopping" in response.read()
