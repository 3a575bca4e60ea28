"""Embedding and reranking models compute what transformers does, from folders and from llama.cpp's GGUF files."""

import functools
import json
import random
import shutil
import subprocess
import unicodedata

import numpy as np
import pytest
import upstream
import vector_models as vm
from serving import Server
from tiny_models import edit_json
from tokenizers import Tokenizer

TEXTS = ["", "a", "The thing, then nothing?", "running far " * 11, "Zebra émigré 7", "the quick brown fox. " * 9]
QUERY = "How many people live in Berlin?"
PASSAGES = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometres.",
    "Berlin is well known for its museums.",
    "Die Bevölkerung Berlins wächst seit Jahren; 北京 is larger.",
    "def residents(city): return census[city].total",
    "Paris has about two million inhabitants.",
    "A long walk by the river, past the old mill and the station, takes an hour. " * 40,
]
# The f16 operands of a GPU's products, and of any cache, are off by about 0.001.
TOLERANCE = 0.004


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return functools.cache(lambda kind: vm.write(tmp_path_factory.mktemp("vectors") / kind, kind))


def check(expected, model, *flags, device="cpu"):
    with Server(model, *flags, device=device, checks_prompts=False) as server:
        if expected.pooling:
            wanted = vm.unit([expected.vector(text) for text in TEXTS])
            assert np.linalg.norm(vm.embed(server, TEXTS) - wanted, axis=1).max() < TOLERANCE
        else:
            wanted = np.array([expected.logit("the thing?", text) for text in TEXTS[1:]])
            assert np.ptp(wanted) > 20 * TOLERANCE
            np.testing.assert_allclose(vm.logits(server, "the thing?", TEXTS[1:]), wanted, atol=TOLERANCE)


@pytest.mark.extra_cases("vulkan", but="vulkan-bert$")
@pytest.mark.parametrize("kind", vm.KINDS)
def test_a_folder_matches_transformers(tiny, kind, device):
    """A decoder reads the longer texts in several batches."""
    check(tiny(kind), tiny(kind).folder, "--prefill", 96, device=device)


@pytest.mark.extra
def test_layers_may_stay_on_the_cpu(tiny):
    check(tiny("bert"), tiny("bert").folder, "--gpu-layers", 1, device="vulkan")


def test_the_publishers_own_layouts_match(tiny, tmp_path):
    check(tiny("nomic"), vm.as_nomic_publishes(tiny("nomic").folder, tmp_path / "nomic", with_both_names=False))
    old_names = {"LayerNorm.weight": "LayerNorm.gamma", "LayerNorm.bias": "LayerNorm.beta"}
    check(tiny("bert"), vm.with_renamed_tensors(tiny("bert").folder, tmp_path / "bert", old_names))
    ranker = shutil.copytree(tiny("qwen3-reranker").folder, tmp_path / "ranker")
    (ranker / "modules.json").unlink()
    (ranker / "README.md").write_text("---\nlicense: apache-2.0\npipeline_tag: text-ranking\n---\n")
    check(tiny("qwen3-reranker"), ranker)


@pytest.mark.extra
def test_the_converters_files_match_transformers(tiny, tmp_path, ridge):
    folders = {kind: tiny(kind).folder for kind in ("bert", "bert-first", "qwen3", "qwen3-reranker")}
    folders["nomic"] = vm.as_nomic_publishes(tiny("nomic").folder, tmp_path / "nomic", with_both_names=True)
    folders["bert-ranker"] = vm.with_pooler_kept(tiny("bert-ranker").folder, tmp_path)
    jobs = folders | {"no-pooler": tiny("bert-ranker").folder}
    upstream.convert(
        [[path, "--outtype", "f32", "--outfile", tmp_path / f"{kind}.gguf"] for kind, path in jobs.items()]
    )
    for kind in folders:
        check(tiny(kind), tmp_path / f"{kind}.gguf")
    # This tool also drops the first extent of a matrix with one row.
    rewrite = ["llama-quantize", tmp_path / "bert-ranker.gguf", tmp_path / "rewritten.gguf", "F32"]
    subprocess.run(rewrite, check=True, capture_output=True)
    check(tiny("bert-ranker"), tmp_path / "rewritten.gguf")
    assert "safetensors folder" in ridge.refusal("serve", tmp_path / "no-pooler.gguf", "--port", 0, timeout=60)


@pytest.mark.parametrize(
    ("file", "changes", "words"),
    [
        ("config.json", {"hidden_act": "relu"}, "hidden_act"),
        ("config.json", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"num_hidden_layers": 1}, "would leave out"),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, "pools by max"),
        ("1_Pooling/config.json", {"pooling_mode": ["mean", "cls"]}, "2 modes"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "Unigram"),
        ("modules.json", [{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}], "Dense"),
        ("modules.json", [{"path": "../bert", "type": "Pooling"}], "damaged"),
    ],
)
def test_what_would_give_other_vectors_is_refused(tiny, tmp_path, ridge, file, changes, words):
    folder = shutil.copytree(tiny("bert").folder, tmp_path / "model")
    if isinstance(changes, dict):
        edit_json(folder / file, **changes)
    else:
        (folder / file).write_text(json.dumps(changes))
    assert words in ridge.refusal("serve", folder, "--port", 0, "--device", "cpu", timeout=60)


def test_commands_that_need_a_chat_model_say_so(tiny, ridge):
    assert "an embedding model" in ridge.refusal("run", tiny("bert").folder, "Hello")
    assert "/v1/embeddings" in ridge.refusal("bench", tiny("qwen3").folder)
    assert "/v1/rerank" in ridge.refusal("run", tiny("qwen3-reranker").folder, "Hello")
    assert "embedding" in ridge("inspect", tiny("nomic").folder, "--device", "cpu").stdout


def hard_text():
    """Every character that Unicode 3.2 had in its present category, since the library's tables are older than ours."""
    old = unicodedata.ucd_3_2_0
    characters = [chr(code) for code in range(0x30000) if not 0xD800 <= code < 0xE000]
    characters = [c for c in characters if old.category(c) == unicodedata.category(c) != "Cn"]
    rare = [c for c in characters if not unicodedata.name(c, "").startswith(("CJK UNIFIED", "HANGUL SYLL"))]
    generator = random.Random(1)
    words = [f"a{c}b" for c in rare + generator.sample(characters, 3000)]
    words += ["".join(generator.choices("aeΣσİßñ한국.-'\u0301\u0327\u200b\u00ad\t ", k=7)) for _ in range(2000)]
    words += ["x" * 100, "x" * 101, "é" * 100, "é" * 101, "##ing", "a[SEP]b [cls] [MASK]", "😀 unaffable", "\r\n\0"]
    return " ".join(words)


@pytest.mark.extra_cases("alse")
@pytest.mark.parametrize("rules", [{}, {"lowercase": False}, {"strip_accents": False, "clean_text": False}], ids=str)
def test_word_pieces_match_the_tokenizers_library(ridge, tmp_path, rules):
    source = vm.published(vm.MINILM)
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(source / name)
    described = json.loads((source / "tokenizer.json").read_text()) | {"truncation": None, "padding": None}
    described["normalizer"] |= rules
    added = {"id": 30522, "content": "Affable", "special": False, "normalized": True}
    described["added_tokens"].append(described["added_tokens"][0] | added)
    (tmp_path / "tokenizer.json").write_text(json.dumps(described))
    (tmp_path / "text").write_bytes((text := hard_text()).encode())
    tokens = json.loads(ridge("tokenize", tmp_path, "--text", tmp_path / "text", "--json").stdout)
    wanted = Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(text)
    place = next((i for i, pair in enumerate(zip(tokens, wanted.ids, strict=False)) if pair[0] != pair[1]), None)
    assert place is None, ascii(text[wanted.offsets[place][0] - 4 :][:12])
    assert len(tokens) == len(wanted.ids)


def check_minilm(model, vectors, *flags):
    with Server(model, *flags, checks_prompts=False) as server:
        cosines = (vm.embed(server, PASSAGES, truncate=True) * vm.unit(vectors)).sum(axis=1)
    assert cosines.min() >= 0.9999


def check_marco(model, scores):
    with Server(model, checks_prompts=False) as server:
        found = vm.logits(server, QUERY, PASSAGES)
    assert list(np.argsort(found)) == list(np.argsort(scores))
    np.testing.assert_allclose(found, scores, atol=0.02)


def test_the_published_models_match_transformers():
    import transformers

    folder = vm.published(vm.MINILM)
    expected = vm.Expected(folder, transformers.AutoModel.from_pretrained(folder), "mean")
    check_minilm(folder, [expected.vector(text, 256) for text in PASSAGES])
    folder = vm.published(vm.MARCO)
    expected = vm.Expected(folder, transformers.AutoModelForSequenceClassification.from_pretrained(folder))
    check_marco(folder, [expected.logit(QUERY, text, 512) for text in PASSAGES])


@pytest.mark.slow
def test_the_published_models_match_sentence_transformers(tmp_path):
    library = pytest.importorskip("sentence_transformers")
    minilm, marco = vm.published(vm.MINILM), vm.published(vm.MARCO)
    jobs = {"minilm.gguf": minilm, "marco.gguf": vm.with_pooler_kept(marco, tmp_path)}
    upstream.convert([[folder, "--outtype", "f16", "--outfile", tmp_path / name] for name, folder in jobs.items()])
    vectors = library.SentenceTransformer(str(minilm), device="cpu").encode(PASSAGES)
    check_minilm(minilm, vectors)
    check_minilm(tmp_path / "minilm.gguf", vectors, "-c", 256)
    scores = library.CrossEncoder(str(marco), device="cpu").predict([(QUERY, text) for text in PASSAGES])
    check_marco(marco, scores)
    check_marco(tmp_path / "marco.gguf", scores)
