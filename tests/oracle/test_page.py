"""The page in headless Chromium, and the settings that it and `ridge connect` give."""

import json
import socket
import subprocess

import chromium
import pytest
import tomllib
from serving import STRICT_XML, Server, wait_for, write_reciter

MARKDOWN = """Short, then.
</think>

## Sorting in C

Call `qsort(a, n)` with a **comparator *that* returns** an int; see [the manual](https://example.org/qsort).

1. Include it
   - `snake_case_name` stays as_it_is, 2 * 3 * 4
2. Call it

```c
if (a < b && **p) return -1;  // a long comment that must scroll within its block, and not widen the page
```

| Sort | Stable |
| --- | ---: |
| merge | yes |

> Measure first.
"""
HTML = """<script>window.ran = 1</script><img src=x onerror="window.ran = 1"> &amp; <b>bold</b>
[click](javascript:window.ran=1)"""
SCRIPTS = {
    "@markdown": MARKDOWN,
    "@html": f"{HTML}</think>{HTML} ![logo](https://example.org/logo.png)",
    "@deep": "</think>" + ">" * 40 + " a\n\n```\nunclosed",
}
CLIENTS = ["claude", "codex", "opencode", "qwen", "aider", "open-webui", "openai"]
NAME = "</script><i>tiny"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_reciter(tmp_path_factory.mktemp("page") / "reciter.gguf", SCRIPTS, STRICT_XML.read_text())


@pytest.fixture(scope="module")
def server(model):
    with Server(model, "--alias", NAME, "-c", 100_000) as running:
        yield running


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not chromium.PROGRAM:
        pytest.skip("Chromium is not installed")
    tab = chromium.Tab(tmp_path_factory.mktemp("profile"))
    yield tab
    tab.close()


@pytest.fixture
def tab(browser, server):
    """The page, which must raise no error and call no other site."""
    browser.open(server.url)
    yield browser
    assert not browser.heard("Runtime.exceptionThrown")
    assert not [said for said in browser.heard("Log.entryAdded") if said["entry"]["source"] == "security"]
    addresses = [sent["request"]["url"] for sent in browser.heard("Network.requestWillBeSent")]
    assert addresses and all(url.startswith((server.url, "data:")) for url in addresses)
    browser.open("about:blank")


def ask(tab, text):
    before = len(tab.each("[aria-busy=false]"))
    tab.wait_for("document.activeElement.id == 'prompt'")  # autofocus may come after the page has loaded
    tab.enter(text)
    tab.wait_for(f"document.querySelectorAll('[aria-busy=false]').length > {before}")


def test_markdown_and_folded_thinking(tab):
    ask(tab, "@markdown")
    assert tab.each(".answer > *", "localName") == ["h2", "p", "ol", "div", "table", "blockquote"]
    assert tab.each("strong > em") == ["that"] == tab.each("em")
    assert tab.each("ol ul li") == ["snake_case_name stays as_it_is, 2 * 3 * 4"]
    assert tab.each(".answer pre")[0].startswith("if (a < b && **p) return")
    assert tab.each(".answer a", "href") == ["https://example.org/qsort"]
    assert tab.each("td") == ["merge", "yes"]
    assert tab.each(".thought") == ["Short, then."] and tab.each(".thought", "checkVisibility()") == [False]
    tab.click("summary")
    assert tab.each(".thought", "checkVisibility()") == [True]


def test_html_stays_text(tab):
    ask(tab, f"@html {HTML}")
    assert tab.each(".user") == [f"@html {HTML}"] and tab.each(".thought") == [HTML]
    assert tab.each(".answer") == [f"{HTML} logo"] and tab.each("#model") == [NAME]
    assert tab.each("main :is(script, img, b:not(#welcome *))") == [] and tab.value("window.ran") is None
    assert tab.each("main a", "href") == ["https://example.org/logo.png"]


def test_unfinished_and_deep_markdown(tab):
    ask(tab, "@deep")
    assert tab.each(".answer pre") == ["unclosed"] and tab.each(".answer > blockquote")[0].endswith("> a")


def test_a_second_turn_shows_the_cache(tab):
    ask(tab, "@markdown " + "word " * 100)
    ask(tab, "More")
    assert ", 0 cached" not in tab.each(".figures")[1] and "cached" in tab.each(".figures")[1]
    tab.wait_for("/^[1-9].*%/.test(reused.textContent) && /^[1-9].*iB/.test(cache.textContent)")
    tab.click("#clear")
    assert tab.each("article") == []


def test_stop_ends_the_work(tab, server):
    tab.click("#think")
    tab.click("#prompt")
    tab.enter("Go on for ever")
    tab.wait_for("/^[1-9].* tok/.test(speed.textContent) && document.querySelector('.answer p')")
    tab.click("#stop")
    tab.wait_for("document.querySelector('.figures').textContent == 'Stopped'")
    wait_for(lambda: server.metric("requests_running") == 0)
    assert server.log().endswith("cancelled\n") and tab.each("#send", "hidden") == [False]


def test_a_refused_message_comes_back(tab):
    tab.value("document.querySelector('#prompt').value = 'x'.repeat(100000)")
    ask(tab, "y")
    assert "maximum context length is 100000" in tab.each(".error")[0]
    assert tab.each("#prompt", "value.length") == [100_001]


def test_nothing_sticks_out_of_a_phone(tab, server):
    tab.open(server.url, 340, 640)
    ask(tab, "@markdown " + "long" * 40)
    tab.click("#open-agents")
    assert tab.each("dialog", "open") == [True]
    assert tab.each("html, header, main, dialog", "scrollWidth") == tab.each(
        "html, header, main, dialog", "clientWidth"
    )


def test_the_page_and_connect_give_the_same_settings(tab, server, ridge):
    tab.click("#open-agents")
    assert tab.each("#clients button", "value") == CLIENTS
    for client in CLIENTS:
        tab.click(f"#clients [value={client}]")
        assert tab.each("#settings pre") == [ridge("connect", client, "--port", server.port).stdout]


def test_a_key_opens_the_page_and_is_never_shown(browser, model, ridge):
    with Server(model, "--api-key", "sesame", "-c", 5000) as guarded:
        browser.open(guarded.url.replace("//", "//anyone:sesame@"))
        ask(browser, "@deep")
        assert browser.each(".answer pre") == ["unclosed"]
        printed = ridge("connect", "claude", "--url", guarded.url + "/v1/", "--api-key", "sesame").stdout
        assert browser.each("#settings pre") == [printed] and "=5000" in printed and "sesame" not in printed
        without = ridge("connect", "claude", "--port", guarded.port)
        assert "--api-key" in without.stderr and "$RIDGE_API_KEY" in without.stdout
        browser.open("about:blank")


@pytest.mark.parametrize("key", [[], ["--api-key", "k"]])
def test_settings_are_well_formed(ridge, server, key):
    def settings(client):
        return json.loads(ridge("connect", client, "--port", server.port, "--json", *key).stdout)["text"]

    codex = tomllib.loads(settings("codex"))
    assert codex["model_context_window"] == 100_000
    assert codex["model_providers"]["ridge"].get("env_key") == ("RIDGE_API_KEY" if key else None)
    assert json.loads(settings("opencode"))["provider"]["ridge"]["options"]["baseURL"] == server.url + "/v1"
    script = 'claude() { echo "$ANTHROPIC_BASE_URL $ANTHROPIC_AUTH_TOKEN"; }; RIDGE_API_KEY="a b"\n' + settings(
        "claude"
    )
    assert subprocess.check_output(["sh", "-c", script], text=True) == f"{server.url} {'a b' if key else 'none'}\n"


def test_connect_takes_the_key_from_the_environment(ridge, model, server):
    with Server(model, "--api-key", "sesame", "-c", 5000) as guarded:
        right = ridge("connect", "claude", "--port", guarded.port, env={"RIDGE_API_KEY": "sesame"})
        wrong = ridge("connect", "claude", "--port", guarded.port, env={"RIDGE_API_KEY": "barley"})
    assert "=5000" in right.stdout and "$RIDGE_API_KEY" in right.stdout and "sesame" not in right.stdout + right.stderr
    assert "wants the right key" in wrong.stderr
    unguarded = ridge("connect", "claude", "--port", server.port, env={"RIDGE_API_KEY": "sesame"})
    assert "TOKEN=none" in unguarded.stdout


def test_connect_without_a_server(ridge):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        done = ridge("connect", "codex", "--port", reserved.getsockname()[1])
    assert "cannot be reached" in done.stderr and "= 32768" in done.stdout
    assert "codex, opencode" in ridge.refusal("connect", "emacs", "-c", 9)
    assert "codex, opencode" in ridge.refusal("connect", "-c", 9)
    assert "address" in ridge.refusal("connect", "claude", "-c", 9, "--url", "http://127.0.0.1/'$(id)")
