"""The page in headless Chromium."""

import re

import chromium
import pytest
from chat_page import ask, open_agents, opened, reload, replying, requests, wait_to_see
from image_files import data_url, saved, speckled, write_seeing_reciter
from many_models import Shelf, speaker_of
from serving import STRICT_XML, Server, user, wait_for, write_reciter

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
    "@make": "</think>```make\nall:\n\tcc 'a&b' <c\n```\n`a&amp;<` \\* <http://a.example/?b&c>\n- [x] done",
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
    running = chromium.Browser(tmp_path_factory.mktemp("profile"))
    yield running
    running.close()


@pytest.fixture
def clean_browser(browser, server):
    yield browser
    tab = chromium.Tab(browser)
    tab.call("Storage.clearDataForOrigin", origin=server.url, storageTypes="all")
    tab.close()
    browser.events.clear()


@pytest.fixture
def tab(clean_browser, server):
    with opened(clean_browser, server.url) as page:
        yield page


def test_markdown_and_folded_thinking(tab):
    ask(tab, "@markdown")
    assert tab.each(".answer > *", "localName") == ["h2", "p", "ol", "div", "table", "blockquote"]
    assert tab.each("strong > em") == ["that"] == tab.each("em")
    assert tab.each("ol ul li") == ["snake_case_name stays as_it_is, 2 * 3 * 4"]
    assert tab.each(".answer pre")[0].startswith("if (a < b && **p) return")
    assert tab.each(".cm-keyword") == ["if", "return"] and tab.each(".cm-comment")[0].startswith("// a long")
    assert tab.each(".answer a", "href") == ["https://example.org/qsort"]
    assert tab.each("td") == ["merge", "yes"]
    assert tab.each(".thought") == ["Short, then."] and tab.each(".thought", "checkVisibility()") == [False]
    tab.click("article summary")
    assert tab.each(".thought", "checkVisibility()") == [True]


def test_html_stays_text(tab):
    ask(tab, f"@html {HTML}")
    reload(tab)
    assert tab.each(".user") == [f"@html {HTML}"] and tab.each(".thought") == [HTML]
    assert tab.each(".answer") == [f"{HTML} logo"] and tab.each("#model option") == [NAME]
    assert tab.each(":is(main, aside) :is(script, img, b:not(#welcome *))") == [] and tab.value("window.ran") is None
    assert tab.each("main a", "href") == ["https://example.org/logo.png"]


@pytest.mark.parametrize("prelude", ["", "delete Navigator.prototype.clipboard"], ids=["https", "plain http"])
@pytest.mark.extra_cases("plain")
def test_code_is_shown_and_copied_as_it_was_written(clean_browser, server, prelude):
    clean_browser.call("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
    with opened(clean_browser, server.url, f"const board = navigator.clipboard; {prelude}") as tab:
        ask(tab, "@make")
        assert tab.each(".answer > p") == ["a&amp;< * http://a.example/?b&c"]
        assert tab.each(".answer a", "href") == ["http://a.example/?b&c"] and tab.each("li input", "checked") == [True]
        tab.value("board.writeText('')")
        tab.click(".code .copy")
        wait_to_see(tab, ".code .copy", ["Copied"])
        assert [tab.value("board.readText()")] == ["all:\n\tcc 'a&b' <c"] == tab.each(".answer pre")


@pytest.mark.extra
def test_unfinished_and_deep_markdown(tab):
    ask(tab, "@deep")
    assert tab.each(".answer pre") == ["unclosed"] and tab.each(".answer > blockquote") == ["a"]


def test_a_second_turn_shows_the_cache(tab):
    ask(tab, "@markdown " + "word " * 100)
    ask(tab, "More")
    assert ", 0 cached" not in tab.each(".figures")[1] and "cached" in tab.each(".figures")[1]
    assert requests(tab)[1]["messages"][1]["content"] == MARKDOWN.split("</think>\n\n")[1]
    tab.wait_for("/^[1-9].*%/.test(reused.textContent) && /^[1-9].*iB/.test(cache.textContent)")


def test_a_cache_miss_is_explained(tab):
    for system in ("Be brief. ", "Be kind. "):
        tab.click("#open-settings")
        tab.type(system)
        tab.press("Escape")
        tab.click("#prompt")
        ask(tab, "@deep " + "term " * 200)
    reload(tab)
    first, second = tab.each(".miss")
    assert first == "" and re.fullmatch(r"1,\d{3} tokens reread: .*system.* changed", second)


def test_an_agents_miss_is_shown_unless_it_sent_a_salt(tab, server):
    history = [user("agent " * 50), {"role": "assistant", "content": "Yes?"}, user("Go on")]
    for salt, changed in ((None, "description"), ("private", "name")):
        for word in ("ls", "dir"):
            tools = [{"type": "function", "function": {"name": "list", changed: word}}]
            reply = server.chat(history, tools=tools, cache_salt=salt, max_tokens=1)
        assert reply["usage"]["prompt_tokens_details"]["cache_miss"]
    assert server.json("/v1/cache_misses")["data"][0]["reason"] == "the description of tool 1 changed"
    tab.wait_for("/ tokens reread: the description of tool 1 changed$/.test(misses.querySelector('li')?.textContent)")
    assert tab.each("#misses small", "title")[0] == NAME and tab.each("#misses", "checkVisibility()") == [True]


def test_chats_outlast_a_reload_until_they_are_deleted(tab):
    ask(tab, "@markdown first")
    tab.click("#clear")
    assert tab.each("article") == []
    ask(tab, "@deep second")
    tab.type("a draft")
    shown = tab.each("article")
    reload(tab)
    assert tab.each("article") == shown and tab.each("#prompt", "value") == ["a draft"]
    assert tab.each("#chats .open") == ["@deep second", "@markdown first"]

    tab.click("#chats li:last-child .open")
    assert tab.each(".user") == ["@markdown first"]
    tab.click("#chats li:last-child .delete")
    wait_to_see(tab, "article", [])
    tab.click("#deleted-notice button")
    assert tab.each(".user") == ["@markdown first"]
    tab.click("#chats li:first-child .delete")
    wait_to_see(tab, "#chats .open", ["@markdown first"])
    reload(tab)
    assert tab.each("#chats .open") == ["@markdown first"] and tab.each("td") == ["merge", "yes"]


def test_editing_and_regenerating_keep_the_earlier_versions(tab):
    ask(tab, "@markdown one")
    ask(tab, "two")
    with replying(tab):
        tab.click("article:last-child .regenerate")
    assert requests(tab)[2] == requests(tab)[1] and tab.each(".versions:not([hidden]) span") == ["2/2"]
    tab.press("ArrowUp")
    ask(tab, " and a half")
    assert [message["content"] for message in requests(tab)[3]["messages"][::2]] == ["@markdown one", "two and a half"]
    tab.click(".edit")
    ask(tab, "!")
    assert tab.each(".user") == ["@markdown one!"] and len(requests(tab)[4]["messages"]) == 1

    tab.click(".previous")
    assert tab.each(".user") == ["@markdown one", "two and a half"]
    tab.click("article:nth-child(3) .previous")
    reload(tab)
    assert tab.each(".user") == ["@markdown one", "two"]
    assert tab.each(".versions:not([hidden]) span") == ["1/2", "1/2", "2/2"]


@pytest.mark.extra
def test_two_tabs_that_answer_at_one_place_keep_both(tab, browser, server):
    ask(tab, "@markdown one")
    deaf = "Object.defineProperty(BroadcastChannel.prototype, 'onmessage', {set() {}})"
    with opened(browser, server.url, deaf) as other:
        other.click("#chats .open")
        ask(tab, "here")
        ask(other, "there")
    wait_to_see(tab, ".versions:not([hidden]) span", ["1/2"])
    reload(tab)
    assert tab.each(".user") == ["@markdown one", "here"]
    tab.click("article:nth-child(3) .next")
    assert tab.each(".user") == ["@markdown one", "there"] and len(tab.each("table")) == 2


@pytest.mark.extra
def test_a_full_store_keeps_the_chat_until_there_is_room(clean_browser, server):
    fills = """const put = IDBObjectStore.prototype.put;
        IDBObjectStore.prototype.put = function (record) {
          if (window.isFull) throw new DOMException("", "QuotaExceededError");
          return put.call(this, record);
        };"""
    with opened(clean_browser, server.url, fills) as tab:
        ask(tab, "@deep old")
        tab.click("#clear")
        tab.value("window.isFull = true")
        ask(tab, "@markdown new")
        assert "is full" in tab.each("#unsaved-notice")[0]
        assert not tab.value("dispatchEvent(new Event('beforeunload', {cancelable: true}))")
        tab.value("window.isFull = false")
        tab.click("#chats li:last-child .delete")
        wait_to_see(tab, "#unsaved-notice", [])
        reload(tab)
        assert tab.each("#chats .open") == ["@markdown new"] and tab.each("td") == ["merge", "yes"]


@pytest.mark.extra
def test_without_a_store_a_chat_works_and_can_be_downloaded(clean_browser, server, tmp_path):
    blocks = """for (const name of ["indexedDB", "localStorage", "sessionStorage"]) {
          Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError"); } });
        }"""
    clean_browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    with opened(clean_browser, server.url, blocks) as tab:
        ask(tab, "@markdown one")
        tab.click("#unsaved-notice button:nth-of-type(2)")
        wait_for((tmp_path / "ridge-chats.md").exists)
    assert all(part in (tmp_path / "ridge-chats.md").read_text() for part in ("@markdown one", "> Measure first."))


@pytest.mark.extra
def test_a_damaged_message_hides_no_other(tab):
    ask(tab, "@markdown one")
    ask(tab, "two")
    tab.value("""new Promise((done) => indexedDB.open("ridge").onsuccess = ({target}) => {
          const store = target.result.transaction("messages", "readwrite").objectStore("messages");
          store.getAll().onsuccess = ({target}) => {
            store.put({...target.result.find((record) => record.text == "two"), text: 2});
            store.transaction.oncomplete = () => done();
          };
        })""")
    reload(tab)
    assert "damaged" in tab.each("#unread-notice")[0] and tab.each("td") == ["merge", "yes"]
    tab.click(".previous")
    assert tab.each(".user") == ["@markdown one"]


def test_settings_reach_the_request_and_outlast_a_reload(tab):
    tab.click("#open-settings")
    tab.type("Be brief.")
    for name, value in {"temperature": "0", "top_p": "7", "max_tokens": "3"}.items():
        tab.click(f"[name={name}]")
        tab.type(value)
    tab.press("Enter")
    assert tab.each("#preferences", "open") == [True] and tab.value("document.activeElement.name") == "top_p"
    tab.value("document.querySelector('[name=reasoning_effort]').focus()")
    tab.press("ArrowDown")
    reload(tab)
    tab.click("#think")
    tab.click("#prompt")
    ask(tab, "Hello")
    (request,) = requests(tab)
    assert request["messages"][0] == {"role": "system", "content": "Be brief."} and "top_p" not in request
    assert request["temperature"] == 0 and request["chat_template_kwargs"] == {"enable_thinking": False}
    assert request["reasoning_effort"] == "low"
    assert tab.each(".answer") == ["!!!"] and "cut short by your settings" in tab.each(".figures")[0]


def test_stop_ends_the_work_and_a_reload_keeps_what_was_written(tab, server):
    tab.click("#think")
    tab.click("#prompt")
    tab.enter("Go on for ever")
    tab.wait_for("/^[1-9].* tok/.test(speed.textContent) && document.querySelector('.answer p')")
    tab.press("Escape")
    wait_to_see(tab, ".figures", ["Stopped"])
    wait_for(lambda: server.metric("requests_running") == 0)
    assert server.log().endswith("cancelled\n") and tab.each("#send", "hidden") == [False]

    tab.enter("Again")
    tab.wait_for("document.querySelectorAll('.answer p').length == 2")
    reload(tab)
    assert [text[0] for text in tab.each(".answer")] == ["!", "!"] and tab.each("#send", "hidden") == [False]


def test_a_refused_message_comes_back(tab):
    tab.value("document.querySelector('#prompt').value = 'x '.repeat(50000)")
    ask(tab, "y")
    assert "maximum context length is 100000" in tab.each(".error")[0]
    assert tab.each("#prompt", "value.length") == [100_001]
    tab.value("document.querySelector('#prompt').select()")
    ask(tab, "@deep")
    assert tab.each(".user") == ["@deep"] and tab.each(".error") == []


def test_a_phone_shows_everything_within_its_width(clean_browser, server):
    frames = "html, header, main, footer, dialog"
    with opened(clean_browser, server.url, size=(340, 640)) as tab:
        ask(tab, "@markdown " + "long" * 40)
        tab.type("a draft of many lines " * 10)
        tab.wait_for("scroller.scrollTop > 0 && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2")
        for opener, shown in {"agents": "#settings pre", "settings": "#choices", "chats": "#chats .open"}.items():
            assert not any(tab.each(shown, "checkVisibility()"))
            tab.click(f"#open-{opener}")
            tab.wait_for(f"document.querySelector('{shown}')?.checkVisibility()")
            assert tab.each(frames, "scrollWidth") == tab.each(frames, "clientWidth")
            tab.press("Escape")


@pytest.mark.extra
def test_the_tab_key_reaches_every_control(tab):
    ask(tab, "@markdown")
    controls = "[...document.querySelectorAll('button, select, input, textarea, summary, a')]"
    tab.value(f"window.unseen = new Set({controls}.filter((node) => node.checkVisibility())), 0")
    for _ in range(tab.value("unseen.size") + 5):
        tab.press("Tab")
        tab.value("unseen.delete(document.activeElement)")
    assert tab.value("[...unseen].map((node) => node.outerHTML)") == []


def test_the_page_and_connect_give_the_same_settings(tab, server, ridge):
    open_agents(tab)
    assert tab.each("#clients button", "value") == CLIENTS
    for client in CLIENTS:
        tab.click(f"#clients [value={client}]")
        assert tab.each("#settings pre") == [ridge("connect", client, "--port", server.port).stdout]


def test_a_key_opens_the_page_and_is_never_shown(browser, model, ridge):
    with (
        Server(model, "--api-key", "sesame", "-c", 5000) as guarded,
        opened(browser, guarded.url.replace("//", "//anyone:sesame@")) as tab,
    ):
        ask(tab, "@deep")
        assert tab.each(".answer pre") == ["unclosed"]
        open_agents(tab)
        printed = ridge("connect", "claude", "--url", guarded.url + "/v1/", "--api-key", "sesame").stdout
        assert tab.each("#settings pre") == [printed] and "=5000" in printed and "sesame" not in printed
        without = ridge("connect", "claude", "--port", guarded.port)
        assert "--api-key" in without.stderr and "$RIDGE_API_KEY" in without.stdout


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    shelf = Shelf(tmp_path_factory.mktemp("shelf"))
    shelf.files |= {"huge": shelf.files["late"], "twin": shelf.files["early"]}
    with shelf.serve("--vram", "64M", "-n", 8, settings="[models.huge]\ncontext = 4000000\n") as running:
        yield running


def pick(tab, name):
    """With the arrow keys."""
    tab.value("document.querySelector('#model').focus()")
    while tab.each("#model", "value") != [name]:
        is_below = tab.each("#model option").index(name) > tab.each("#model", "selectedIndex")[0]
        tab.press("ArrowDown" if is_below else "ArrowUp")
    tab.click("#prompt")


def test_the_picker_chooses_loads_and_unloads_chat_models(browser, several, ridge):
    with opened(browser, several.url) as tab:
        assert tab.each("[label='Not loaded'] option") == ["early", "huge", "late", "twin"] == tab.each("#model option")
        pick(tab, "late")
        assert several.loaded() == {} and tab.each("#model-state") == ["Not loaded"]
        tab.value("window.states = new Set(), 0")
        tab.value("""new MutationObserver(() => states.add(document.querySelector("#model-state").textContent))
            .observe(document.querySelector("#model-state"), {childList: true})""")
        ask(tab, "abc")
        wait_to_see(tab, "[label=Loaded] option", ["late"])
        assert speaker_of(tab.each(".answer")[0]) == "late" and tab.value("[...states]") == ["Loading…", "Loaded"]

        pick(tab, "early")
        open_agents(tab)
        tab.click("#place button")
        tab.wait_for("document.querySelector('#settings pre')")
        assert tab.each("#settings pre") == [ridge("connect", "claude", "-m", "early", "--url", several.url).stdout]
        tab.press("Escape")
        with replying(tab):
            tab.click(".regenerate")
        reload(tab)
        assert speaker_of(tab.each(".answer")[0]) == "early" and tab.each("#model", "value") == ["early"]
        assert tab.each("[label=Loaded] option") == ["early", "late", "twin"]
        tab.click("#load")
        wait_to_see(tab, "[label=Loaded] option", ["late"])
        assert list(several.loaded()) == ["late"]


@pytest.mark.extra
def test_a_model_that_cannot_load_says_why(browser, several):
    with opened(browser, several.url) as tab:
        pick(tab, "huge")
        ask(tab, "abc")
        wait_to_see(tab, "#model-state", ["Failed to load"])
        assert "huge cannot be loaded" in tab.each(".error")[0]
        tab.click("#load")
        tab.wait_for("document.querySelector('#load-notice')?.textContent.includes('huge cannot be loaded')")
        pick(tab, "late")
        with replying(tab):
            tab.click(".regenerate")
        assert speaker_of(tab.each(".answer")[0]) == "late" and tab.each(".error") == []


def hand_over(tab, how, file, kind="image/png"):
    """Pastes or drops a file."""
    event = "ClipboardEvent('paste', {clipboardData" if how == "paste" else "DragEvent('drop', {dataTransfer"
    tab.value(f"""{{
        const files = new DataTransfer();
        files.items.add(new File([new Uint8Array({list(file)})], "given", {{type: "{kind}"}}));
        document.activeElement.dispatchEvent(new {event}: files, bubbles: true, cancelable: true}}));
    }}""")


def test_pasted_and_dropped_images_are_sent_and_kept(browser, tmp_path):
    first, second = saved(speckled(20, 12)), saved(speckled(9, 30), "BMP")
    with (
        Server(write_seeing_reciter(tmp_path, {"@look": "Seen."}), "-c", 4096) as server,
        opened(browser, server.url) as tab,
    ):
        for how, file, kind in (
            ("paste", first, "image/png"),
            ("drop", first, "image/png"),
            ("drop", second, "image/bmp"),
        ):
            hand_over(tab, how, file, kind)
        hand_over(tab, "drop", b"words", "text/plain")
        tab.wait_for("document.querySelector('#images-notice')")
        tab.click("#attached li:nth-child(2) button")
        ask(tab, "@look")
        assert tab.each(".answer") == ["Seen."] and tab.each("#attached img") == []
        reload(tab)
        tab.wait_for("[...document.querySelectorAll('.question img')].map((image) => image.naturalHeight) == '12,30'")
        ask(tab, "@look again")
        before, after = (request["messages"][0]["content"] for request in requests(tab))
        assert before == after and [part["type"] for part in before] == ["image_url", "image_url", "text"]
        assert before[0]["image_url"]["url"] == data_url(first)


def test_a_model_that_cannot_see_is_given_no_image(tab):
    hand_over(tab, "paste", saved(speckled(4, 4)))
    assert "reads only text" in tab.each("#images-notice")[0]
    assert tab.each("#attached img") == [] and tab.each("#attach", "hidden") == [True]
