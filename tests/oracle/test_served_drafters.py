"""Drafters in a server with many models: by name, in the settings file, and across an unload."""

import numpy as np
import pytest
from block_drafters import write_drafter
from drafting import write_with_head
from many_models import Shelf
from mock_hub import Hub
from serving import cached, user

FLAGS = ("-c", 2048, "--cache-vram", 0, "--prefill", 64, "--spec", 7)
# The drafts then depend on little but the drafter's cache.
STRONG = {"blk.0.attn_output.weight": 30 * np.eye(64, dtype=np.float32)}


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


def drafted(server, source="drafter"):
    return [server.metric(f'draft_source_{kind}_total{{source="{source}"}}') for kind in ("tokens", "accepted")]


def turn(server, model):
    """The reply, the drafter's drafts and hits, and whether the prompt was cached."""
    before = drafted(server)
    reply = server.chat([user("abc " * 60)], model=model, max_tokens=120, temperature=2, top_k=0, top_p=1, seed=1)
    counts = tuple(np.subtract(drafted(server), before))
    return reply["choices"][0]["message"], counts, cached(reply) > 150


def test_each_model_has_its_own_drafter_and_drafts_the_same_after_an_unload(shelf):
    write_drafter(shelf.home / "early-dflash.gguf", tensors=STRONG)
    (shelf.home / "elsewhere").mkdir()
    write_drafter(shelf.home / "elsewhere" / "any.gguf", "dflash2", tensors=STRONG)
    with shelf.serve(*FLAGS, settings='[models.late]\ndrafter = "elsewhere/any.gguf"\n') as server:
        for model in ("early", "late"):
            text, counts, was_cached = turn(server, model)
            assert counts[0] > 0 and not was_cached
            assert server.keep(model, 0) == "unload"
            assert turn(server, model) == (text, counts, True)
        assert server.log().count("using the drafter") == 2 and server.embed()


def test_the_settings_file_can_leave_drafters_out_and_a_wrong_one_fails_only_its_model(shelf):
    write_with_head(shelf.files["early"])
    write_drafter(shelf.home / "early-dflash.gguf")
    write_drafter(shelf.home / "wide.gguf", width=128)
    settings = '[models.early]\ndrafter = "none"\nmtp = "none"\n[models.late]\ndrafter = "wide.gguf"\n'
    with shelf.serve(*FLAGS, settings=settings) as server:
        refusal = server.json("/v1/chat/completions", {"model": "late", "messages": [user("a")]}, status=500)
        assert "wide.gguf" in refusal["error"]["message"]
        assert turn(server, "early")[1] == (0, 0) and drafted(server, "mtp") == [0, 0]


@pytest.mark.parametrize("saves", [False, True])
def test_a_drafter_may_come_and_go_while_its_model_is_unloaded(shelf, saves):
    drafter = shelf.home / "early-dflash.gguf"
    with shelf.serve(*FLAGS, *(("--state-dir", shelf.home / "state") if saves else ())) as server:
        text = turn(server, "early")[0]
        for kind in ("dflash", "dspark", None):
            server.keep("early", 0)
            write_drafter(drafter, kind) if kind else drafter.unlink()
            reply, counts, was_cached = turn(server, "early")
            assert (reply, counts[0] > 0, was_cached) == (text, kind is not None, saves)
        assert "damaged" not in server.log()


def test_a_drafter_of_a_later_commit_is_used_once_pulled_but_no_request_downloads_it(ridge, shelf):
    name = "dflash-m-Q8_0.gguf"
    with Hub({"m-Q8_0.gguf": shelf.files["early"].read_bytes()}) as hub:
        env = {"HF_HOME": shelf.home / "hub", "HF_ENDPOINT": hub.url, "HF_HUB_CACHE": None, "HF_HUB_OFFLINE": None}
        ridge("pull", "owner/repo", env=env)
        hub.files[name], hub.commit = write_drafter(shelf.home / "made.bin").read_bytes(), "2" * 40
        with shelf.serve(*FLAGS, settings='[models.late]\ndrafter = "owner/repo"\n', hub=hub) as server:
            refusal = server.ask("/v1/chat/completions", {"model": "late", "messages": [user("a")]})
            assert refusal.status >= 400 and "ridge pull" in refusal.text
            assert turn(server, "owner/repo")[1] == (0, 0)
            server.keep("owner/repo", 0)
            ridge("pull", "owner/repo:dflash", env=env)
            assert turn(server, "owner/repo")[1][0] > 0 and turn(server, "late")[1][0] > 0
