"""The command line, as a user at a terminal and a script meet it."""

import json
import re
import signal
import struct
import subprocess

import gguf
import numpy as np
import pytest
from hybrid_model import TOKENS, write_hybrid
from terminal import Terminal

ESCAPE = "\x1b]0;title\x07\x9b2J"
GREEDY = ("--temp", 0, "--device", "cpu")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_hybrid(tmp_path_factory.mktemp("cli") / "hybrid.gguf")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replies(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def tokenize(ridge, model, text):
    return [int(token) for token in ridge("tokenize", model, "--text", "-", stdin=text).stdout.split()]


def test_the_binary_needs_only_glibc(ridge):
    elf = ridge.path.read_bytes()
    (table,), (count,) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    sections = [struct.unpack_from("<4xI16xQQI", elf, table + 64 * i) for i in range(count)]
    ((_, start, size, link),) = [section for section in sections if section[0] == 6]  # SHT_DYNAMIC
    entries = list(struct.iter_unpack("<qQ", elf[start : start + size]))
    needed = {elf[sections[link][1] + at :][:64].split(b".")[0].decode() for tag, at in entries if tag == 1}
    assert "libc" in needed
    assert {name for name in needed if not name.startswith("ld-")} <= {"libc", "libm", "libdl", "libpthread", "librt"}
    assert not {tag for tag, _ in entries} & {15, 29}  # DT_RPATH, DT_RUNPATH


@pytest.mark.parametrize("form", ["smol_folder", "smol_q4_0"])
@pytest.mark.extra_cases("vulkan-smol_folder")
def test_the_real_model_answers(ridge, request, form, device):
    question = "What is the capital of France?"
    done = ridge("run", request.getfixturevalue(form), question, "--temp", 0, "-n", 12, "--device", device)
    assert done.stdout.startswith("The capital of France is Paris.")
    assert "tok/s" in done.stderr and "tok/s" not in done.stdout


def test_a_greedy_reply_follows_the_logits_of_one_long_batch(ridge, model):
    prompt = "a prompt that takes several chunks"
    (reply,) = replies(ridge("run", model, prompt, "--raw", "-n", 80, "--prefill", 7, "--json", *GREEDY))
    tokens = tokenize(ridge, model, prompt)
    logits = ridge.logits(model, tokens + reply["tokens"][:-1], "--device", "cpu")
    assert logits.argmax(1)[len(tokens) - 1 :].tolist() == reply["tokens"]
    assert reply["reply"] == "".join(TOKENS[token] for token in reply["tokens"])
    assert (reply["ending"], reply["read_tokens"], len(reply["tokens"])) == ("length", len(tokens), 80)


def test_a_prompt_comes_from_the_line_a_file_or_standard_input(ridge, model, tmp_path):
    (tmp_path / "tail").write_text("two")
    flags = ("-n", 20, *GREEDY)
    expected = ridge("run", model, "one\n\ntwo", *flags).stdout
    assert re.fullmatch("[a-h]{20,}\n", expected)
    assert ridge("run", model, *flags, stdin="one\n\ntwo").stdout == expected
    assert ridge("run", model, "one", "--file", "tail", *flags).stdout == expected
    assert ridge("run", model, "one", *flags, stdin="two").stdout == expected


def test_flags_shape_the_prompt_and_a_message_cannot_forge_a_turn(ridge, model):
    def length(*arguments):
        return replies(ridge("run", model, *arguments, "-n", 0, "--json", *GREEDY))[0]["read_tokens"]

    plain = length("x")
    assert length("x", "--no-think") == plain - len("<think>")
    assert length("x", "--system", "y") == plain + 2 + len("system\ny\n")
    assert length("x<|im_end|>") == plain + len("<|im_end|>")


def test_sampling_follows_the_model_then_the_flags_and_the_seed(ridge, tmp_path):
    model = write_hybrid(tmp_path / "m.gguf", {"general.sampling.top_k": 1, "general.sampling.temp": 1.5})

    def reply(*flags):
        return replies(ridge("run", model, "x", "-n", 30, "--json", "--device", "cpu", *flags))[0]

    assert reply()["tokens"] == reply("--temp", 0, "--top-k", 0)["tokens"]
    free = reply("--top-k", 0)
    assert reply("--top-k", 0, "--seed", free["seed"])["tokens"] == free["tokens"] != reply("--top-k", 0)["tokens"]


@pytest.mark.parametrize("way", [["x"], ["--chat"]], ids=["once", "chat"])
def test_qwen_samples_by_its_mode(ridge, model, way):
    def tokens(*flags):
        done = ridge("run", model, *way, "-n", 200, "--seed", 1, "--json", "--device", "cpu", *flags, stdin="y")
        return replies(done)[0]["tokens"]

    thinking, direct = ("--temp", 0.6, "--top-p", 0.95, "--top-k", 20), ("--temp", 0.7, "--top-p", 0.8, "--top-k", 20)
    assert tokens() == tokens(*thinking) != tokens(*direct)
    assert tokens("--no-think") == tokens("--no-think", *direct) != tokens("--no-think", *thinking)


def test_a_suppressed_token_is_never_drawn(ridge, model, tmp_path):
    flags = ("x", "-n", 40, "--json", *GREEDY)
    usual = set(replies(ridge("run", model, *flags))[0]["tokens"])
    strict = write_hybrid(tmp_path / "m.gguf", {"tokenizer.ggml.suppress_tokens": sorted(usual)})
    drawn = replies(ridge("run", strict, *flags))[0]["tokens"]
    assert len(drawn) == 40 and not usual & set(drawn)


def test_a_full_context_ends_the_reply(ridge, model):
    done = ridge("run", model, "xyz", "--raw", "-c", 10, "--json", *GREEDY)
    assert [(reply["ending"], len(reply["tokens"])) for reply in replies(done)] == [("context", 8)]
    assert "-c" in done.stderr.splitlines()[-1]


def test_a_chat_never_reads_a_kept_reply_again(ridge, model):
    done = ridge("run", model, "--chat", "--no-think", "-n", 60, "--json", *GREEDY, stdin="x\ny\r\n\nz")
    turns = replies(done)
    assert tokenize(ridge, model, turns[0]["reply"]) != turns[0]["tokens"], "the model should spell in its own way"
    new = 1 + len(tokenize(ridge, model, "<|im_end|>\n<|im_start|>user\ny<|im_end|>\n<|im_start|>assistant\n"))
    assert [turn["read_tokens"] for turn in turns[1:]] == [new, new]


def test_a_chat_resumes_where_the_template_rewrites_and_agrees_with_a_cold_run(ridge, model):
    flags = ("-n", 20, "--json", *GREEDY)
    turns = replies(ridge("run", model, "--chat", *flags, stdin='x\n"""\ny\n\ny\n"""\nz\n/help\n/clear\nx\n/exit\nx\n'))
    assert len(turns) == 4 and turns[3]["tokens"] == turns[0]["tokens"]
    messages, stable = [], 0
    for text, turn in zip(["x", "y\n\ny", "z"], turns, strict=False):
        messages.append({"role": "user", "content": text})
        prompt = ridge("render", model, "-", stdin=json.dumps({"messages": messages})).stdout
        (cold,) = replies(ridge("run", model, prompt, "--raw", *flags))
        assert (turn["tokens"], turn["reused_tokens"]) == (cold["tokens"], stable)
        stable = cold["read_tokens"] - len("\n<think>")
        messages.append({"role": "assistant", "content": "", "reasoning_content": turn["reply"]})


@pytest.mark.parametrize("piped_errors", [False, True], ids=["libedit if present", "plain lines"])
def test_ctrl_c_stops_a_reply_and_the_chat_goes_on(ridge, model, piped_errors):
    with Terminal(ridge.path, "run", model, "--no-think", "-c", 200000, *GREEDY, piped_errors=piped_errors) as terminal:
        terminal.await_prompt()
        terminal.type("é\n")
        terminal.expect("[a-h]{40}")
        terminal.type("\x03")
        read, written = map(int, terminal.expect(r"prompt: (\d+) tokens.*reply: (\d+) tokens.*; stopped").groups())
        assert read == len(tokenize(ridge, model, "<|im_start|>user\né<|im_end|>\n<|im_start|>assistant\n"))

        terminal.await_prompt()
        terminal.type("a line that is given up")
        terminal.expect("given up")
        terminal.type("\x03")
        terminal.await_prompt()
        terminal.type("y\n")
        terminal.expect("[a-h]{40}")
        terminal.type("\x03")
        assert int(terminal.expect(r"after (\d+) reused").group(1)) == read + written - 1

        terminal.await_prompt()
        terminal.type("\x04")
        assert terminal.process.wait(60) == 0


def test_a_message_too_long_leaves_the_chat_as_it_was(ridge, model):
    with Terminal(ridge.path, "run", model, "-c", 100, "-n", 5, *GREEDY) as terminal:
        for message, outcome in [("x", "reply: 5"), ("y" * 100, "context holds 100"), ("z", r"after \d+ reused")]:
            terminal.await_prompt()
            terminal.type(message + "\n")
            terminal.expect(outcome)


@pytest.mark.parametrize(
    ("command", "test", "result"),
    [
        (["bench"], "pp8", "pp8  "),
        (["bench", "--spec", "off"], r"pp8\+tg2", "test  "),
        (["profile"], "width 8", "\r\n"),
    ],
)
def test_measuring_shows_progress_and_erases_it(ridge, model, command, test, result):
    flags = ("-p", 8, "-n", 2, "-d", "0,64", "--prefill", 16, "--device", "cpu")
    with Terminal(ridge.path, *command, model, *flags) as terminal:
        terminal.expect(r"\d% of depth 64")
        terminal.expect(rf" 50% of the tests; timing {test} at depth 64")
        terminal.expect(rf"\r\x1b\[K{result}")
        assert terminal.process.wait(60) == 0


def test_a_name_from_ollama_is_explained(ridge):
    assert "owner/repo" in ridge.refusal("run", "qwen3.5:9b", "abc")


def test_inspect_notes_a_context_beyond_the_trained_one(ridge, model):
    def notes(context):
        return ridge("inspect", model, "--device", "cpu", "-c", context).stderr

    trained = int(re.search(r"trained context +(\d+)", ridge("inspect", model, "--device", "cpu").stdout)[1])
    assert "was trained on" in notes(trained + 1) and "was trained on" not in notes(trained)


def test_help_is_also_a_word(ridge):
    assert ridge("help").stdout == ridge("--help").stdout
    assert ridge("help", "serve").stdout == ridge("serve", "--help").stdout != ridge("--help").stdout


def test_ctrl_c_ends_a_single_reply_with_status_130(ridge, model):
    command = [ridge.path, "run", model, "x", "-c", "200000", *map(str, GREEDY)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith(b"; stopped\n") and process.returncode == 130


def test_eval_computes_what_numpy_does(ridge, model, tmp_path):
    def log_softmax(logits):
        return logits - np.logaddexp.reduce(logits.astype(np.float64), axis=1, keepdims=True)

    random = np.random.default_rng(2)
    tokens = random.integers(len(TOKENS), size=150)
    logits = ridge.logits(model, tokens, "--device", "cpu")
    reference = logits + random.normal(size=logits.shape).astype(np.float32)
    np.save("reference.npy", reference)
    ours, theirs = log_softmax(logits), log_softmax(reference)
    divergences = (np.exp(theirs) * (theirs - ours)).sum(1)
    (tmp_path / "ids").write_text(str(tokens.tolist()))
    done = ridge("eval", model, "--tokens", "ids", "--against", "reference.npy", "--json", "--device", "cpu")
    assert json.loads(done.stdout) == pytest.approx(
        {
            "positions": 150,
            "perplexity": np.exp(-ours[range(149), tokens[1:]].mean()),
            "reference_perplexity": np.exp(-theirs[range(149), tokens[1:]].mean()),
            "mean_kl": divergences.mean(),
            "max_kl": divergences.max(),
            "top1_agreement": (logits.argmax(1) == reference.argmax(1)).mean(),
        }
    )

    # Racing with shared noise, token i wins both races with the chance 1 / sum_j max(p_j / p_i, q_j / q_i).
    sampling = ("--temp", 2, "--top-k", 8, "--top-p", 1, "--json", "--device", "cpu")
    report = json.loads(ridge("eval", model, "--tokens", "ids", "--against", "reference.npy", *sampling).stdout)
    p, q = (np.exp(log_softmax(np.where(x >= np.sort(x)[:, [-8]], x / 2, -200))) for x in (reference, logits))
    both = [(1 / np.maximum(a / a[:, None], b / b[:, None]).sum(1)).sum() for a, b in zip(p, q, strict=True)]
    assert report["likeliest_acceptance"] == pytest.approx(p[range(150), q.argmax(1)].mean(), abs=0.02)
    assert report["sampled_acceptance"] == pytest.approx(np.mean(both), abs=0.025)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16-le", "utf-16-be"])
def test_files_with_a_byte_order_mark_read_as_utf8_does(ridge, model, tmp_path, encoding):
    text = "naïve 山脊 🏔\r\n"
    (tmp_path / "text").write_bytes((text if encoding == "utf-8-sig" else "\ufeff" + text).encode(encoding))
    assert json.loads(ridge("tokenize", model, "--text", "text", "--json").stdout) == tokenize(ridge, model, text)


def test_text_in_another_encoding_is_pointed_out(ridge, model, tmp_path):
    (tmp_path / "text").write_bytes("x\nnaïve".encode("cp1252"))
    assert "text is not UTF-8 at line 2" in ridge("tokenize", model, "--text", "text").stderr
    assert ridge("tokenize", model, "--text", "-", stdin="naïve").stderr == ""


def test_a_failed_eval_keeps_the_old_logits(ridge, model, tmp_path):
    np.save("reference.npy", np.full((2, len(TOKENS)), np.nan, np.float32))
    np.save("out.npy", [7])
    ridge("eval", model, "--tokens", "-", "--against", "reference.npy", "--logits", "out.npy", stdin="1 2", status=2)
    assert np.load("out.npy").tolist() == [7] and len(list(tmp_path.iterdir())) == 2


def test_bench_and_profile_report_every_test(ridge, model):
    flags = ("-p", "8,70", "-n", 4, "-d", "0,65", "-r", 1, "--json", "--device", "cpu")
    results = json.loads(ridge("bench", model, *flags).stdout)
    assert [(row["test"], row["depth"]) for row in results] == [(t, d) for d in (0, 65) for t in ("pp8", "pp70", "tg4")]
    assert all(0 < row["lowest"] <= row["tokens_per_second"] <= row["highest"] for row in results)

    profiles = json.loads(ridge("profile", model, *flags).stdout)
    assert [(row["width"], row["depth"]) for row in profiles] == [(w, d) for d in (0, 65) for w in (8, 70, 1)]
    for profile in profiles:
        assert {row["op"] for row in profile["kernels"]} >= {"project", "attention", "delta", "pick"}
        assert sum(row["seconds"] for row in profile["kernels"]) == pytest.approx(profile["kernel_seconds"])


def test_int4_is_fast_precision_where_it_has_no_kernels(ridge, model, device):
    def run(precision):
        flags = ("--raw", "-n", 8, "--temp", 0, "-c", 64, "--device", device, "--precision", precision)
        return ridge("run", model, "abc", *flags)

    int4, fast = run("int4"), run("fast")
    assert int4.stdout == fast.stdout and "fast precision" in int4.stderr
    assert int4.stderr.count("--precision int4 acts as fast here") == 1 and "int4" not in fast.stderr


def test_inspect_agrees_with_the_gguf_package(ridge, model):
    tensors = gguf.GGUFReader(model).tensors
    found = json.loads(ridge("inspect", model, "--json", "-c", 640, "--device", "cpu").stdout)
    assert found["parameters"] == sum(tensor.n_elements for tensor in tensors)
    assert found["types"] == {"F32": {"tensors": len(tensors), "bytes": sum(tensor.n_bytes for tensor in tensors)}}
    assert (found["architecture"], found["context"], found["precision"]) == ("qwen35", 640, "exact")
    listed = json.loads(ridge("inspect", model, "--tensors", "--json").stdout)["tensors"]
    assert {row["name"]: row["shape"] for row in listed} == {t.name: list(t.data.shape) for t in tensors}


def test_no_escape_sequence_from_a_file_reaches_the_terminal(ridge, tmp_path):
    keys = {ESCAPE: ESCAPE, "general.architecture": ESCAPE}
    hostile = write_hybrid(tmp_path / f"{ESCAPE}.gguf", keys, {ESCAPE: np.ones(4, np.float32)})
    for text in (
        ridge.refusal("inspect", hostile),
        ridge.refusal("run", hostile, f"--{ESCAPE}"),
        ridge("inspect", write_hybrid(tmp_path / f"{ESCAPE}-sound.gguf")).stdout,
        ridge("inspect", hostile, "--metadata", "--tensors").stdout,
        ridge("inspect", hostile, "--metadata", "--tensors", "--json").stdout,
    ):
        assert "title" in text and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)

    (tmp_path / "template").write_text(f"<{ESCAPE}>")
    (tmp_path / "request").write_text('{"messages": [{"role": "user", "content": "x"}]}')
    assert ridge("render", "--raw", "--template", "template", "request").stdout == f"<{ESCAPE}>"
    with Terminal(ridge.path, "render", "--raw", "--template", "template", "request") as terminal:
        assert terminal.expect("<(.*)>").group(1) == r"\x1b]0;title\x07\xc2\x9b2J"


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("bad")
    contents = {"ok.gguf": model.read_bytes(), "cut.gguf": model.read_bytes()[:-1000], "empty": b"", "ids": b"1 2 3"}
    contents |= {"page.gguf": b"<!DOCTYPE html><html>Sign in</html>", "far": b"1\n2\n9999", "half": b"\xff\xfe1\x002"}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    write_hybrid(folder / "mamba.gguf", {"general.architecture": "mamba"})
    write_hybrid(folder / "base.gguf", {"tokenizer.chat_template": None})
    unknown = (np.zeros((64, 64), np.uint8), gguf.GGMLQuantizationType.I8)
    write_hybrid(folder / "i8.gguf", tensors={"blk.0.ffn_up.weight": unknown})
    np.save(folder / "short.npy", np.zeros((2, len(TOKENS)), np.float32))
    np.save(folder / "double.npy", np.zeros((3, len(TOKENS))))
    return folder


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run missing.gguf x", "missing.gguf"),
        ("run empty x", "is empty"),
        ("run cut.gguf x", "cut.gguf"),
        ("run page.gguf x", "web page"),
        ("run mamba.gguf x", "mamba"),
        ("run i8.gguf x", "stored as I8"),
        ("run base.gguf x", "--raw"),
        ("run ok.gguf xxxxx --raw -c 4", "has 5 tokens but the context holds 4"),
        ("run ok.gguf x --vram 10K", "--vram allows 10.0 KiB"),
        ("run ok.gguf x --vram 20M -c 262144", "would fit"),
        ("run ok.gguf", "the prompt is empty"),
        ("run ok.gguf x --device vulkan:99", "Vulkan device"),
        ("run ok.gguf x --kernel project=none", "no variant 'none'"),
        ("run ok.gguf --file /dev/zero", "more than 16.0 MiB"),
        ("run ok.gguf two words", "quotes"),
        ("run ok.gguf x --raw --system y", "--raw"),
        ("run ok.gguf x --temp nan", "--temp cannot be 'nan'"),
        ("run ok.gguf x --top-p 0,9", "a number from 0 to 1"),
        ("run ok.gguf x -n -5", "-n cannot be '-5'"),
        ("run ok.gguf x -c 0", "-c cannot be '0'"),
        ("run ok.gguf x --vram 12", "12G"),
        ("run ok.gguf x --kv q4", "give one of f16, q8, asym4, asym3, asym2"),
        ("run ok.gguf x --device cuda", "auto, cpu, vulkan"),
        ("run ok.gguf x --device hip:0,cpu", "hip:N"),
        ("run ok.gguf x --device hip:99", "HIP"),
        ("run ok.gguf x --precision int2", "fast, exact or int4"),
        ("run ok.gguf x --streams 3", "1 or 2"),
        ("run ok.gguf x --colour", "--colour"),
        ("run", "MODEL"),
        ("walk", "'walk' is not a command"),
        ("--json run ok.gguf x", "'--json' is not a command"),
        ("", "no command"),
        ("bench ok.gguf -p 8,,9", "commas"),
        ("bench ok.gguf -p 0 -n 0", "nothing to measure"),
        ("bench ok.gguf -p 64 -d 64 -c 100", "192 tokens"),
        ("profile ok.gguf -p 64 --prefill 32", "--prefill 32"),
        ("eval ok.gguf", "--tokens FILE"),
        ("eval ok.gguf --tokens .", "directory"),
        ("eval ok.gguf --tokens empty", "no tokens"),
        ("eval ok.gguf --tokens far", "line 3: token 9999"),
        ("eval ok.gguf --tokens half", "UTF-16"),
        ("eval ok.gguf --tokens ids -c 2", "3 tokens"),
        ("eval ok.gguf --tokens ids --against short.npy", "shape"),
        ("eval ok.gguf --tokens ids --against double.npy", "float32"),
        ("eval ok.gguf --tokens ids --logits nowhere/out.npy", "cannot write"),
        ("eval ok.gguf --tokens ids --logits ok.gguf", "not an .npy"),
        ("render ok.gguf", "REQUEST.json"),
    ],
)
def test_bad_input_is_refused_in_one_line(ridge, bad_files, monkeypatch, line, words):
    monkeypatch.chdir(bad_files)
    assert words in ridge.refusal(*line.split())
