"""Qwen3.8-Flash-Next against transformers and llama.cpp, past the indexer's budget and wherever its parts lie."""

import shutil
import subprocess
from types import SimpleNamespace

import flash_next
import gguf
import gguf_writer
import numpy as np
import pytest
import tiny_models
from comparing import LLAMA_RESULTS, SYNTHETIC_LIMIT, TEXT, encode, mean_kl, transformers_logits
from drafting import EXACT, reply
from serving import Server, cached, user

# A software driver runs these many times faster than the kernels for matrix units.
VULKAN = (
    "--device",
    "vulkan",
    "--kernel",
    "project=vec_f32_4",
    "--kernel",
    "experts=vec_f32",
    "--kernel",
    "delta=recurrent",
)
CPU = ("--device", "cpu")
SMALL_SET = ("--kv-resident", 64, "-c", 256)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """As a folder and as a split GGUF, each with an MTP head; and as a GGUF without."""
    root = tmp_path_factory.mktemp("flash")
    folder = root / "model"
    model = flash_next.write(folder)
    head = flash_next.Head(model)
    head.add_to(folder)
    keys, tensors = flash_next.gguf_contents(folder, model)
    gguf_writer.write(root / "bare.gguf", keys, tensors)
    more = {"block_count": 5, "nextn_predict_layers": 1, "attention.compress_ratios": [0, 4, 0, 4, 4]}
    with_head = keys | {f"qwen4exp.{key}": value for key, value in more.items()}
    gguf_writer.write(root / "split.gguf", with_head, tensors | head.as_block(), split_max_tensors=80)
    # The end of a text also ends its n-grams.
    tokens = encode(folder, f"{TEXT[:9]}</s>{TEXT[9:50]}</s></s>{TEXT[50:]}")
    assert len(tokens) > 4 * flash_next.BUDGET
    return SimpleNamespace(
        folder=folder,
        split=next(root.glob("split-00002-*")),
        bare=root / "bare.gguf",
        contents=(keys, tensors),
        model=model,
        head=head,
        tokens=tokens,
        logits=transformers_logits(model, tokens),
    )


def assert_same(expected, actual):
    assert mean_kl(expected, actual) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize(
    ("form", "flags"),
    [
        ("folder", CPU),
        ("folder", (*CPU, "--batch", 1)),
        ("split", (*CPU, "--batch", 7)),
        ("split", VULKAN),
        ("folder", (*VULKAN, "--batch", 1, *SMALL_SET)),
        slow("folder", ("--device", "vulkan")),
        slow("split", (*VULKAN, "--batch", 1)),
        slow("split", (*VULKAN, "--batch", 37, "--n-cpu-moe", 3, *SMALL_SET)),
        slow("split", (*VULKAN, "--batch", 5, "--gpu-layers", 1)),
        slow("split", (*VULKAN, "--batch", 5, "--gpu-layers", 3)),
        slow("split", (*VULKAN, "--gpu-layers", 0)),
    ],
)
def test_tiny_model_matches_transformers(ridge, case, form, flags):
    assert_same(case.logits, ridge.logits(getattr(case, form), case.tokens, *EXACT, *flags))


def test_a_multimodal_checkpoint_with_other_settings_on_cpu(ridge, case, tmp_path):
    settings = {"hc_count": 3, "ple_layer_ids": [1, 3], "ngram_size": 4, "ple_conv_kernel_size": 2, "ple_embed_dim": 60}
    model = flash_next.write(tmp_path, "qwen4_exp", output_gate_type=None, norm_topk_prob=False, **settings)
    assert_same(transformers_logits(model, case.tokens), ridge.logits(tmp_path, case.tokens, *EXACT, *CPU))


@pytest.mark.parametrize("change", [{"indexer_budget": flash_next.BUDGET + 4}, {"eos_token_id": 257}])
def test_the_limit_catches_one_more_block_or_a_missed_boundary_on_cpu(ridge, case, change, tmp_path):
    folder = shutil.copytree(case.folder, tmp_path / "wrong")
    tiny_models.edit_json(folder / "config.json", **change)
    assert mean_kl(case.logits, ridge.logits(folder, case.tokens, *EXACT, *CPU)) > 10 * SYNTHETIC_LIMIT


def test_the_layers_as_newer_transformers_names_them_on_cpu(ridge, case, tmp_path):
    folder = shutil.copytree(case.folder, tmp_path / "newer")
    tiny_models.edit_json(folder / "config.json", layer_types=["linear_attention", "indexed_attention"] * 2)
    assert_same(case.logits, ridge.logits(folder, case.tokens, *EXACT, *CPU))


def test_tiny_gguf_matches_llama_cpp_on_cpu(ridge, case, tmp_path):
    # llama-results logs on a thread of its own, and may exit before it has said why.
    probe = subprocess.run(["llama-quantize", case.bare, tmp_path / "copy.gguf", "COPY"], capture_output=True)
    if b"unknown model architecture" in probe.stderr:
        pytest.skip("the llama.cpp on the PATH is older than this architecture")
    results = tmp_path / "results.gguf"
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "--device", "none"]
    subprocess.run([*LLAMA_RESULTS, "-m", case.bare, "-p", TEXT, "-c", "256", *exact, "-o", results], check=True)
    found = {tensor.name: tensor.data for tensor in gguf.GGUFReader(results).tensors}
    expected = found["logits"].reshape(len(found["tokens"]), -1)
    assert_same(expected, ridge.logits(case.bare, found["tokens"], *EXACT, *CPU))


@pytest.fixture(scope="module")
def drafted(case):
    return case.head.logits(case.tokens[:48])


@pytest.mark.parametrize(("form", "flags"), [("folder", CPU), ("split", CPU), slow("split", (*VULKAN, *SMALL_SET))])
def test_the_head_matches_its_formulas(ridge, case, drafted, form, flags):
    assert_same(drafted, ridge.logits(getattr(case, form), case.tokens[:48], "--draft", 2, *EXACT, *flags))


@pytest.mark.parametrize("place", [CPU, slow((*VULKAN, "--n-cpu-moe", 3, *SMALL_SET))])
def test_drafts_leave_greedy_text_alone(ridge, case, place):
    # A penalty below 1 makes the model repeat itself, so that some drafts are accepted.
    flags = ("--temp", 0, "--repeat-penalty", 0.3, "--repeat-last-n", 6, "--kv", "int8", *place)
    plain = reply(ridge, case.split, *flags, "--spec", "off", prompt=TEXT, length=60)
    result = reply(ridge, case.split, *flags, "--spec", 4, "--draft-vocab", 100, prompt=TEXT, length=60)
    assert result["tokens"] == plain["tokens"]
    assert 0 < result["speculation"]["accepted"] < result["speculation"]["drafted"]


@pytest.mark.parametrize("place", [CPU, slow((*VULKAN, "--kv-resident", 64))])
def test_the_cache_and_saved_state_give_the_same_reply(case, place, tmp_path):
    def ask(server):
        answer = server.chat([user(TEXT + TEXT[:45])], max_tokens=12, temperature=0, logprobs=True)
        return cached(answer), [token["logprob"] for token in answer["choices"][0]["logprobs"]["content"]]

    flags = (*place[2:], *EXACT, "-c", 256, "--state-dir", tmp_path)
    with Server(case.split, *flags, "--spec", 2, device=place[1]) as server:
        first = ask(server)
        server.chat([user("something else")], max_tokens=4)
        answers = [ask(server)]
    with Server(case.split, *flags, "--spec", "off", device=place[1]) as server:
        answers.append(ask(server))
    assert first[0] == 0
    for reused, chances in answers:
        assert reused > 128 and chances == pytest.approx(first[1], abs=5e-3)


def test_the_table_is_never_read_whole(case, tmp_path):
    """It is a hole of 96 GB at the end of the file; reading that would show in the server's mapped pages."""
    keys, tensors = dict(case.contents[0]), dict(case.contents[1])
    table, rows, path = tensors.pop("per_layer_token_embd.weight"), 1 << 30, tmp_path / "vast.gguf"
    keys["qwen4exp.ple.head_vocab_sizes"] = np.full(4, rows - 1)
    keys["qwen4exp.ple.head_offsets"] = np.zeros(4, int)
    gguf_writer.write(path, keys, tensors | {"per_layer_token_embd.weight": table})
    shape = np.array(table.shape[::-1], "<u8").tobytes()
    path.write_bytes(path.read_bytes().replace(shape, shape[:8] + rows.to_bytes(8, "little"), 1))
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size + rows * table[0].nbytes)
    with Server(path, "--state-dir", tmp_path / "state", "-c", 256) as server:
        server.chat([user(TEXT)], max_tokens=4)
        with open(f"/proc/{server.process.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak < 200_000


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"attention.compress_ratios": [0, 8, 0, 8]}, "blocks of 4"),
        ({"attention.indexer.top_k": 6}, "multiple of 4"),
        ({"ple.layers": [4]}, "no such layer"),
        ({"ple.head_offsets": np.array([0, 0, 0, 1 << 40])}, "n-gram head 3"),
        ({"ple.head_vocab_sizes": np.array([0, 1, 1, 1])}, "n-gram head 0"),
        ({"ple.layer_multipliers": np.array([1, 3])}, "call for 3 numbers"),
    ],
)
def test_bad_settings_are_refused(ridge, case, change, cause, tmp_path):
    keys, tensors = case.contents
    gguf_writer.write(
        tmp_path / "bad.gguf", keys | {f"qwen4exp.{key}": value for key, value in change.items()}, tensors
    )
    assert cause in ridge.refusal("run", tmp_path / "bad.gguf", "a", *CPU)


def test_what_does_not_suit_the_model_is_refused(ridge, case, smol_f16, tmp_path):
    assert "sparse attention" in ridge.refusal("run", case.bare, "a", "--kv", "asym4", *CPU)
    assert "needs sparse attention" in ridge.refusal("run", smol_f16, "a", "--kv-resident", 64, *CPU)
    assert "--kv-resident cannot be" in ridge.refusal("run", case.bare, "a", "--kv-resident", 3)
    assert "cannot write qwen4exp" in ridge.refusal("convert", case.folder, tmp_path / "out.gguf", "--type", "Q8_0")
