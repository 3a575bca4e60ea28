"""Uses the chat page as a person does."""

import json
from contextlib import contextmanager

import chromium
from serving import wait_for


@contextmanager
def opened(browser, url, prelude="", size=(1280, 800)):
    """The page, which must raise no error and call no other site. The prelude runs before its scripts."""
    tab = chromium.Tab(browser)
    tab.call("Page.addScriptToEvaluateOnNewDocument", source=prelude)
    tab.open(url, *size)
    wait_until_ready(tab)
    yield tab
    assert not tab.heard("Runtime.exceptionThrown")
    assert not [said for said in tab.heard("Log.entryAdded") if said["entry"]["source"] == "security"]
    origin = tab.value("location.origin")
    addresses = [sent["request"]["url"] for sent in tab.heard("Network.requestWillBeSent")]
    assert addresses and all(address.startswith((origin, url, "data:")) for address in addresses)
    tab.close()


def wait_until_ready(tab):
    tab.wait_for("document.activeElement.id == 'prompt' && document.querySelector('#speed').textContent != '–'")


def reload(tab):
    tab.load("Page.reload")
    wait_until_ready(tab)


def requests(tab):
    sent = [event["request"] for event in tab.heard("Network.requestWillBeSent")]
    return [json.loads(request["postData"]) for request in sent if request["url"].endswith("/chat/completions")]


@contextmanager
def replying(tab):
    """Waits at its end for the reply that the block asks for."""
    tab.value("window.before = document.querySelector('article:last-child'), 0")
    yield
    tab.wait_for("![null, before].includes(document.querySelector('[aria-busy=false]:last-child'))")


def ask(tab, text):
    with replying(tab):
        tab.enter(text)


def wait_to_see(tab, selector, texts):
    wait_for(lambda: tab.each(selector) == texts)


def open_agents(tab):
    tab.click("#open-agents")
    tab.wait_for("document.querySelector('#agents').open")
