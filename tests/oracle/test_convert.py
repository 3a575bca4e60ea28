"""What `ridge convert` writes, against the gguf package, llama.cpp and tokenizers; and what it never does."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import architecture_cases
import gguf
import gguf_writer
import hfq_file
import numpy as np
import pytest
import safetensors.numpy
import tiny_models
from architecture_cases import make_case
from comparing import LLAMA_RESULTS, SYNTHETIC_LIMIT, TEXT, encode, exact_logits, mean_kl
from gguf import GGMLQuantizationType as Type
from program import ROOT
from tokenizers import Tokenizer

# Every expert is chosen, since rounding to F16 would flip a close route.
EXPERTS = {"num_experts": 12, "num_experts_per_tok": 12, "moe_intermediate_size": 32}
CASES = architecture_cases.CASES | {
    "qwen3moe": {"model_type": "qwen3_moe", "head_dim": 32, "norm_topk_prob": True} | EXPERTS,
    "qwen35moe": {"model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 32} | EXPERTS,
}
WIDE = {"hidden_size": 256, "intermediate_size": 4096, "num_attention_heads": 4}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    return make_case(tmp_path_factory.mktemp(request.param), **CASES[request.param])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Each layer's ffn_down has rows of 4096, and Q4_K_M gives one of them Q4_K and the other Q6_K."""
    return make_case(tmp_path_factory.mktemp("wide"), model_type="llama", **WIDE)


@pytest.fixture
def convert(ridge, tmp_path):
    def run(model, name, *options):
        ridge("convert", model, tmp_path / name, *options)
        return tmp_path / name

    return run


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def keys_of(path):
    fields = gguf.GGUFReader(path).fields.items()
    return {name: (field.types, field.contents()) for name, field in fields if not name.startswith("GGUF.")}


def decoded(tensor):
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type)


def llama_quantize(source, path, recipe):
    subprocess.run(["llama-quantize", source, path, recipe, "1"], check=True, capture_output=True)
    return path


def llama_cpp_logits(path, tokens):
    results = path.with_suffix(".results")
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    command = [*LLAMA_RESULTS, "-m", path, "-p", TEXT, "-c", "256", *exact, "-o", results]
    subprocess.run(command, check=True)
    found = tensors_of(results)
    assert found["tokens"].data.tolist() == tokens
    return found["logits"].data.reshape(len(tokens), -1)


def test_a_folder_becomes_the_gguf_that_llama_cpp_expects(convert, case):
    path = convert(case.folder, "model-F16.gguf")
    found, expected = tensors_of(path), tensors_of(case.gguf)
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        rounded = tensor.data.astype(found[name].data.dtype)
        np.testing.assert_allclose(found[name].data, rounded, rtol=1e-6, atol=0, err_msg=name)
    keys = keys_of(path)
    for name, value in keys_of(case.gguf).items():
        assert name == "qwen35moe.feed_forward_length" or keys[name] == value, name
    assert mean_kl(case.logits, llama_cpp_logits(path, case.tokens)) <= SYNTHETIC_LIMIT


def test_an_hfq_file_is_the_same_model_from_either_container(ridge, convert, case):
    direct, from_gguf = convert(case.folder, "direct.mq4"), convert(case.gguf, "other.mq4")
    first, second = (hfq_file.weights(hfq_file.read(path)[2]) for path in (direct, from_gguf))
    assert first.keys() == second.keys() - {"model.rope_freqs.weight"}
    for name, values in first.items():
        np.testing.assert_allclose(second[name], values, rtol=1e-3, atol=1e-6, err_msg=name)
    logits = exact_logits(ridge, direct, case.tokens)
    assert mean_kl(logits, exact_logits(ridge, from_gguf, case.tokens)) <= SYNTHETIC_LIMIT
    back = convert(from_gguf, "back-F16.gguf")
    assert mean_kl(logits, llama_cpp_logits(back, case.tokens)) <= SYNTHETIC_LIMIT


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_the_mtp_head_is_carried_over(convert, name, tmp_path):
    """The head's layer is a copy of the last one, so it must come out as that does."""
    case = make_case(tmp_path, **CASES[name])
    stored = safetensors.numpy.load_file(case.folder / "model.safetensors")
    last = {name.split(".layers.3.")[1]: values for name, values in stored.items() if ".layers.3." in name}
    joint = {
        "fc": "eh_proj",
        "pre_fc_norm_embedding": "enorm",
        "pre_fc_norm_hidden": "hnorm",
        "norm": "shared_head_norm",
    }
    random = np.random.default_rng(1)
    head = {name: random.normal(size=(96, 192) if name == "fc" else 96).astype(np.float32) for name in joint}
    stored |= {f"mtp.layers.0.{name}": values for name, values in last.items()}
    stored |= {f"mtp.{name}.weight": values for name, values in head.items()}
    safetensors.numpy.save_file(stored, case.folder / "model.safetensors")

    path = convert(case.folder, "model-F16.gguf")
    found, keys = tensors_of(path), keys_of(path)
    assert (keys[f"{name}.block_count"][1], keys[f"{name}.nextn_predict_layers"][1]) == (5, 1)
    expected = {name.replace("blk.3.", "blk.4."): tensor.data for name, tensor in found.items() if "blk.3." in name}
    for stem, values in head.items():
        expected[f"blk.4.nextn.{joint[stem]}.weight"] = values.astype(np.float16) if stem == "fc" else values + 1
    np.testing.assert_equal({name: tensor.data for name, tensor in found.items() if "blk.4." in name}, expected)
    assert mean_kl(case.logits, llama_cpp_logits(path, case.tokens)) <= SYNTHETIC_LIMIT

    back = tensors_of(convert(convert(path, "model.mq4"), "back-F16.gguf"))
    assert back.keys() == found.keys()
    for name, tensor in found.items():  # within half a 4-bit step
        np.testing.assert_allclose(back[name].data, tensor.data, atol=np.abs(tensor.data).max() / 14, err_msg=name)


def test_stacked_and_joined_experts_convert_alike(ridge, convert, tmp_path):
    case = make_case(tmp_path, **CASES["qwen3moe"])
    expected = convert(case.folder, "apart-Q8_0.gguf").read_bytes()
    stored = safetensors.numpy.load_file(case.folder / "model.safetensors")
    for stem in ("model.layers.0.mlp.experts", "model.layers.1.mlp.experts"):
        gate, up, down = (
            np.stack([stored.pop(f"{stem}.{e}.{part}_proj.weight") for e in range(12)])
            for part in ("gate", "up", "down")
        )
        stored |= {f"{stem}.gate_up_proj": np.concatenate([gate, up], axis=1), f"{stem}.down_proj": down}
    safetensors.numpy.save_file(stored, case.folder / "model.safetensors")
    assert convert(case.folder, "stacked-Q8_0.gguf").read_bytes() == expected

    tiny_models.edit_json(case.folder / "config.json", norm_topk_prob=False)
    assert "renormalise" in ridge.refusal("convert", case.folder, tmp_path / "other-Q8_0.gguf")


@pytest.mark.parametrize("recipe", ["Q8_0", "Q4_0", "Q4_K_M"])
def test_llama_cpp_runs_each_recipe_and_chooses_the_same_types(ridge, convert, wide, recipe, tmp_path):
    path = convert(wide.folder, "model.gguf", "--type", recipe.lower())
    peer = llama_quantize(wide.gguf, tmp_path / "peer.gguf", recipe)
    types = [{name: tensor.tensor_type for name, tensor in tensors_of(file).items()} for file in (path, peer)]
    assert types[0] == types[1]
    assert keys_of(path)["general.file_type"] == keys_of(peer)["general.file_type"]
    # llama.cpp rounds the inputs of these types to 8 bits.
    assert mean_kl(exact_logits(ridge, path, wide.tokens), llama_cpp_logits(path, wide.tokens)) <= 1e-3


DISTRIBUTIONS = {
    "normal": lambda random, shape: random.normal(0, 0.02, shape),
    "heavy tails": lambda random, shape: 0.02 * random.standard_t(3, shape),
    "loud columns": lambda random, shape: random.normal(0, 0.01, shape) * random.lognormal(0, 1, shape[1]),
    "shifted": lambda random, shape: random.normal(random.normal(0, 0.04, (shape[0], 1)), 0.02, shape),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_rounding_errors_are_no_larger_than_llama_cpps(convert, wide, distribution, tmp_path):
    keys, tensors = gguf_writer.contents(wide.folder)
    random = np.random.default_rng(1)
    names = [f"blk.{layer}.ffn_down.weight" for layer in range(2)]
    tensors = {name: values if values.ndim == 1 else 0 * values for name, values in tensors.items()}
    tensors |= {name: DISTRIBUTIONS[distribution](random, (256, 4096)).astype(np.float32) for name in names}
    gguf_writer.write(source := tmp_path / "source.gguf", keys, tensors)
    errors = {}
    for recipe in ["Q4_K_M", "Q4_0", "Q8_0"]:
        ours = tensors_of(convert(source, f"model-{recipe}.gguf"))
        theirs = tensors_of(llama_quantize(source, tmp_path / "peer.gguf", recipe))
        assert not decoded(ours["output.weight"]).any()
        for name in names:
            misses = [np.linalg.norm(decoded(found[name]) - tensors[name]) for found in (ours, theirs)]
            errors[ours[name].tensor_type] = misses[0] / misses[1]
    print(distribution, {kind.name: round(float(ratio), 3) for kind, ratio in errors.items()})
    assert errors.keys() == {Type.Q4_K, Type.Q6_K, Type.Q4_0, Type.Q8_0}
    assert max(errors.values()) <= 1.02


def test_every_half_is_rounded_as_numpy_does(convert, wide, tmp_path):
    keys, tensors = gguf_writer.contents(wide.folder)
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.resize(np.concatenate([values, -values]), (256, 4096))
    gguf_writer.write(tmp_path / "source.gguf", keys, tensors | {"blk.0.ffn_down.weight": values})
    found = tensors_of(convert(tmp_path / "source.gguf", "model-F16.gguf"))["blk.0.ffn_down.weight"]
    assert found.data.tobytes() == values.astype(np.float16).tobytes()


@pytest.mark.slow
def test_a_real_model_diverges_no_more_than_with_llama_quantize(ridge, convert, smol_folder, smol_f16, tmp_path):
    tokens = encode(smol_folder, " ".join((ROOT / "packaging/licenses/openssl.txt").read_text().split()))[:1024]
    expected = exact_logits(ridge, smol_f16, tokens)
    files = convert(smol_folder, "model-Q4_K_M.gguf"), llama_quantize(smol_f16, tmp_path / "peer.gguf", "Q4_K_M")
    ours, theirs = (mean_kl(expected, exact_logits(ridge, path, tokens)) for path in files)
    print(f"mean KL {ours:.5f}, against {theirs:.5f}")
    assert ours <= 1.05 * theirs


def test_a_ggufs_keys_and_blocks_are_copied(ridge, convert, wide, tmp_path):
    peer = llama_quantize(wide.gguf, tmp_path / "peer.gguf", "Q4_K_M")
    subprocess.run(["llama-gguf-split", "--split-max-tensors", "8", peer, tmp_path / "set"], check=True)
    path = convert(max(tmp_path.glob("set-*")), "model-Q4_K_M.gguf")
    assert keys_of(path) == keys_of(peer)
    ours, theirs = ({name: t.data.tobytes() for name, t in tensors_of(file).items()} for file in (path, peer))
    assert ours == theirs
    assert "quantised already" in ridge("convert", peer, tmp_path / "again-Q4_0.gguf").stderr


@pytest.fixture
def folder(wide, tmp_path):
    return shutil.copytree(wide.folder, tmp_path / "folder")


def test_templates_stop_tokens_and_sampling_are_carried_over(ridge, convert, folder):
    (folder / "chat_template.jinja").write_text("{{ bos_token }}é{{ messages[0].content }}{{ eos_token }}")
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("{{ tools[0].function.name }}")
    published = {"do_sample": True, "temperature": 0.25, "top_k": 7, "eos_token_id": [258, 257]}
    published["suppress_tokens"] = [5, 9]
    tiny_models.edit_json(folder / "tokenizer.json", normalizer={"type": "NFC"})
    tiny_models.edit_json(folder / "generation_config.json", **published)
    first = convert(folder, "first-Q8_0.gguf")
    last = convert(convert(first, "second.mq4"), "last-Q8_0.gguf")
    assert keys_of(last) == keys_of(first) and keys_of(first)["tokenizer.ggml.eot_token_id"][1] == 257
    assert keys_of(first)["tokenizer.ggml.suppress_tokens"][1] == [5, 9]
    assert keys_of(first)["tokenizer.ggml.normalizer.nfc"][1] is True

    request = {"messages": [{"role": "user", "content": "Hi"}]}
    with_tools = request | {"tools": [{"type": "function", "function": {"name": "look"}}]}
    for path in [first, first.with_name("second.mq4"), convert(folder, "direct.hf4")]:
        assert ridge("render", path, "-", "--raw", stdin=json.dumps(request)).stdout == "<s>éHi</s>"
        assert ridge("render", path, "-", "--raw", stdin=json.dumps(with_tools)).stdout == "look"
        sampling = json.loads(ridge("inspect", path, "--device", "cpu", "--json").stdout)["sampling"]
        assert (sampling["temperature"], sampling["top_k"]) == (0.25, 7)


QWEN2 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def split_by(folder, pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    last = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    tiny_models.edit_json(folder / "tokenizer.json", pre_tokenizer={"type": "Sequence", "pretokenizers": [split, last]})


def test_the_pre_tokenizer_is_named_or_refused(ridge, convert, folder, tmp_path):
    split_by(folder, QWEN2)
    assert keys_of(convert(folder, "model-Q8_0.gguf"))["tokenizer.ggml.pre"][1] == "qwen2"
    split_by(folder, r"\w+")
    assert "GGUF has no name" in ridge.refusal("convert", folder, tmp_path / "other-Q8_0.gguf")


def test_a_ggufs_tokenizer_becomes_one_that_the_tokenizers_library_reads(ridge, convert, wide, tmp_path):
    keys, tensors = gguf_writer.contents(wide.folder)
    gguf_writer.write(source := tmp_path / "source.gguf", keys | {"tokenizer.ggml.add_bos_token": True}, tensors)
    path, text = convert(source, "model.mq4"), TEXT + "</s> 屋顶\n\n"
    expected = [257, *encode(wide.folder, text)]
    assert Tokenizer.from_str(hfq_file.read(path)[1]["tokenizer"]).encode(text).ids == expected
    assert json.loads(ridge("tokenize", path, "--text", "-", "--json", stdin=text).stdout) == expected


def test_a_ggufs_sentencepiece_tokenizer_is_not_taken_for_a_byte_level_one(ridge, wide, tmp_path):
    keys, tensors = gguf_writer.contents(wide.folder)
    gguf_writer.write(source := tmp_path / "source.gguf", keys | {"tokenizer.ggml.model": "gemma4"}, tensors)
    assert "SentencePiece" in ridge.refusal("convert", source, tmp_path / "model.mq4")


def test_the_number_of_threads_changes_nothing(convert, wide):
    one, three = (convert(wide.folder, f"{count}-Q4_K_M.gguf", "--threads", count) for count in (1, 3))
    assert one.read_bytes() == three.read_bytes()


def test_nothing_is_overwritten_unasked(ridge, wide, tmp_path):
    (path := tmp_path / "model-Q8_0.gguf").write_text("precious")
    assert "--force" in ridge.refusal("convert", wide.folder, path)
    assert "does not exist" in ridge.refusal("convert", tmp_path / "absent.gguf", path, "--force")
    assert path.read_text() == "precious"
    report = json.loads(ridge("convert", wide.folder, path, "--force", "--json").stdout)
    assert (report["type"], report["bytes"]) == ("Q8_0", path.stat().st_size)
    assert "is the model itself" in ridge.refusal("convert", path, path, "--force")
    assert "not a regular file" in ridge.refusal("convert", path, tmp_path, "--force", "--type", "F16")
    assert os.listdir(tmp_path) == [path.name]


def test_a_request_that_makes_no_sense_is_refused(ridge, wide, tmp_path):
    assert "does not say what to write" in ridge.refusal("convert", wide.folder, tmp_path / "model-BF16.gguf")
    assert "Q4_K_M, HFQ4-G256" in ridge.refusal("convert", wide.folder, tmp_path / "model.gguf", "--type", "Q3_K")
    assert "as an HFQ file" in ridge.refusal("convert", wide.folder, tmp_path / "model.gguf", "--type", "MQ4")
    assert "cannot write" in ridge.refusal("convert", wide.folder, tmp_path / "absent" / "model.mq4")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("weight", [np.nan, 1e5])
def test_a_weight_that_cannot_be_stored_leaves_no_file(ridge, wide, weight, tmp_path):
    keys, tensors = gguf_writer.contents(wide.folder)
    tensors["blk.1.ffn_up.weight"][-1, -1] = weight
    gguf_writer.write(source := tmp_path / "source.gguf", keys, tensors)
    assert "blk.1.ffn_up.weight are not finite" in ridge.refusal("convert", source, tmp_path / "model-F16.gguf")
    assert os.listdir(tmp_path) == [source.name]


def test_a_full_disk_leaves_the_old_file(ridge, wide, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    (path := tmp_path / "model.mq4").write_text("precious")
    command = [ridge.path, "convert", wide.folder, path, "--force"]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True)
    assert done.returncode == 2 and b"make room" in done.stderr
    assert os.listdir(tmp_path) == [path.name] and path.read_text() == "precious"


def start_writing(ridge, model, path):
    """A conversion that has written a megabyte."""
    process = subprocess.Popen([ridge.path, "convert", model, path, "--threads", "1"], stderr=subprocess.PIPE)
    while True:
        assert process.poll() is None
        with open(f"/proc/{process.pid}/io") as counts:
            if int(dict(line.split(": ") for line in counts)["wchar"]) > 1 << 20:
                return process
        time.sleep(0.005)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_conversion_leaves_no_half_file(ridge, smol_folder, number, status, tmp_path):
    with start_writing(ridge, smol_folder, tmp_path / "model-Q4_K_M.gguf") as process:
        process.send_signal(number)
    assert process.returncode == status
    # A file system without unnamed files keeps what a killed process wrote, under a name of its own.
    assert not [path for path in tmp_path.iterdir() if number == signal.SIGINT or path.suffix != ".partial"]


def test_a_name_that_is_taken_meanwhile_is_not_overwritten(ridge, smol_folder, tmp_path):
    with start_writing(ridge, smol_folder, path := tmp_path / "model-Q8_0.gguf") as process:
        path.write_text("precious")
        assert b"--force" in process.stderr.read()
    assert os.listdir(tmp_path) == [path.name] and path.read_text() == "precious"


def test_a_real_model_converts_in_less_memory_than_its_embedding(ridge, smol_folder, smol_f16, tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (48 << 20, 48 << 20))

    path = tmp_path / "model-F16.gguf"
    subprocess.run([ridge.path, "convert", smol_folder, path, "--threads", "2"], preexec_fn=limit_memory, check=True)
    tokens = [ridge("tokenize", model, "--text", ROOT / "README.md").stdout for model in (path, smol_folder)]
    assert tokens[0] == tokens[1]
    assert path.stat().st_size == pytest.approx(smol_f16.stat().st_size, abs=1000)
