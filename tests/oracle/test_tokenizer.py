"""`ridge tokenize` against tokenizers, sentencepiece and llama.cpp."""

import io
import json
import subprocess

import gguf_writer
import numpy as np
import pytest
import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from tokenizing import TEXTS, check, token_ids, write_folder

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
PATTERNS = {
    "qwen35": [CONTRACTION, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES],
    "qwen2": [CONTRACTION, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES],
    "llama-bpe": [CONTRACTION, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES],
    "gpt-4o": [
        f"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?",
        f"{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
        SPACES,
    ],
    "tekken": [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n/]*", SPACES],
}
SAMPLES = [text[i : i + 40] for text in TEXTS.values() for i in range(0, min(len(text), 5000), 40)]


def train(style):
    """Merges are learnt across the pattern's cuts, so that a cut in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=style in ("llama-bpe", "tekken")))
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = to_bytes
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=to_bytes.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(SAMPLES, trainer)
    split = pre_tokenizers.Split(Regex("|".join(PATTERNS[style])), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    tokenizer.add_special_tokens(["<|begin|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    if tokenizer.model.ignore_merges:
        first = [("<|begin|>", tokenizer.token_to_id("<|begin|>"))]
        tokenizer.post_processor = processors.TemplateProcessing(single="<|begin|> $A", special_tokens=first)
    return tokenizer


def merges_of(tokenizer):
    return [" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]]


def byte_level_keys(tokenizer, style):
    added = tokenizer.get_added_tokens_decoder()
    ids = range(tokenizer.get_vocab_size())
    return {
        "model": "gpt2",
        "pre": style,
        "tokens": [tokenizer.id_to_token(i) for i in ids],
        "token_type": [1 if i not in added else 3 if added[i].special else 4 for i in ids],
        "merges": merges_of(tokenizer),
        "bos_token_id": tokenizer.token_to_id("<|begin|>"),
    }


def write_gguf(path, keys, architecture="llama"):
    keys = {"general.architecture": architecture} | {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    gguf_writer.write(path, keys, {"unused": np.zeros(8, np.float32)})
    return path


def test_the_real_model(ridge, smol_folder, smol_f16):
    check(ridge, Tokenizer.from_file(str(smol_folder / "tokenizer.json")), smol_folder, smol_f16)


@pytest.mark.parametrize("style", PATTERNS)
def test_pre_tokenizer(ridge, tmp_path, style):
    tokenizer = train(style)
    folder = write_folder(tmp_path, json.loads(tokenizer.to_str()))
    check(ridge, tokenizer, folder, write_gguf(tmp_path / "model.gguf", byte_level_keys(tokenizer, style)))


@pytest.mark.parametrize(("name", "style"), [("gpt-4o", "gpt-4o"), ("llama4", "gpt-4o"), ("tekken", "tekken")])
def test_patterns_that_tell_case_apart_match_llama_cpp(ridge, tmp_path, name, style):
    """llama.cpp knows the case of ASCII letters only, so it differs from tokenizers on the other texts."""
    model = write_gguf(tmp_path / "model.gguf", byte_level_keys(train(style), name))
    text = "<|im_end|>".join(TEXTS[each] for each in ("code", "emoji")) + "It's 12:45, they'RE sure we'Ll pay $1,234"
    command = ["llama-tokenize", "-m", model, "-p", text, "--ids", "--no-escape", "--log-disable"]
    assert token_ids(ridge, model, text) == json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def with_tokens_at(tokenizer, placed):
    """Its description, with these control tokens at these ids. The tokens that were there move to the end."""
    description = json.loads(tokenizer.to_str()) | {"added_tokens": [], "post_processor": None}
    tokens = sorted(description["model"]["vocab"], key=description["model"]["vocab"].get)
    tokens += [f"unused{number}" for number in range(len(tokens), max(placed) + 1)]
    for at, token in placed.items():
        tokens.append(tokens[at])
        tokens[at] = token
    description["model"]["vocab"] = {token: at for at, token in enumerate(tokens)}
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens([*placed.values(), "<|begin|>"])
    return tokenizer


TEKKEN_MARKERS = {3: "[INST]", 9: "[TOOL_CALLS]"}


@pytest.mark.extra_cases("gpt-4o")
@pytest.mark.parametrize(("style", "placed"), [("tekken", TEKKEN_MARKERS), ("gpt-4o", {200002: "<|return|>"})])
def test_a_known_vocabulary_needs_no_name(ridge, tmp_path, style, placed):
    """Ollama's files say "default"."""
    tokenizer, text = with_tokens_at(train(style), placed), TEXTS["prose"] + TEXTS["code"]
    model = write_gguf(tmp_path / "model.gguf", byte_level_keys(tokenizer, "default") | {"add_bos_token": False})
    assert token_ids(ridge, model, text) == tokenizer.encode(text).ids


def test_tekken_with_the_pattern_that_transformers_4_gave_it(ridge, tmp_path):
    tokenizer, text = with_tokens_at(train("tekken"), TEKKEN_MARKERS), TEXTS["prose"] + TEXTS["code"]
    wrong = json.loads(tokenizer.to_str())
    wrong["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "|".join(PATTERNS["llama-bpe"])
    found = token_ids(ridge, write_folder(tmp_path, wrong), text)
    assert found == tokenizer.encode(text).ids != Tokenizer.from_str(json.dumps(wrong)).encode(text).ids


def test_nfc_and_merges_in_their_older_form(ridge, tmp_path):
    tokenizer = train("qwen2")
    tokenizer.normalizer = normalizers.NFC()
    description = json.loads(tokenizer.to_str())
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    model = write_gguf(tmp_path / "model.gguf", byte_level_keys(tokenizer, "qwen2") | {"normalizer.nfc": True})
    check(ridge, tokenizer, write_folder(tmp_path, description), model)


def test_prefix_space_and_tokens_that_swallow_spaces(ridge, tmp_path):
    tokenizer = train("qwen2")
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, rstrip=True)])
    check(ridge, tokenizer, write_folder(tmp_path, json.loads(tokenizer.to_str())))


@pytest.fixture(scope="module")
def pieces():
    """Trained with Llama 2's settings. Rare characters have no token."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS[name][:4000] for name in ("prose", "code", "scripts", "white space", "marks")),
        model_writer=model,
        model_type="bpe",
        vocab_size=900,
        character_coverage=0.98,
        byte_fallback=True,
        split_digits=True,
        allow_whitespace_only_pieces=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        num_threads=1,
        minloglevel=2,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def piece_keys(pieces):
    ids = range(pieces.vocab_size())
    return {
        "model": "llama",
        "tokens": [pieces.id_to_piece(i) for i in ids],
        "scores": [pieces.get_score(i) for i in ids],
        "token_type": [2, 3, 3] + [6 if pieces.is_byte(i) else 1 for i in ids[3:]],
    }


def as_tokenizer(pieces):
    """With a merge for every way of making a piece, as transformers converts it, and no pipeline yet."""
    ids = {pieces.id_to_piece(i): i for i in range(pieces.vocab_size())}
    cuts = ((piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece)))
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in ("<unk>", "<s>", "</s>")])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


TURNS = ["[INST] the [/INST]the</s><s>the</s> the</s>▁the</s>\n", " the</s>", "</s>the", "▁the"]


def test_sentencepiece_in_a_gguf(ridge, pieces, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", piece_keys(pieces))
    for name, text in TEXTS.items():
        assert token_ids(ridge, model, text) == pieces.encode(text, add_bos=True), name
    text = "</s>".join([*TURNS, TEXTS["prose"], TEXTS["emoji"]])
    command = ["llama-tokenize", "-m", model, "-p", text, "--ids", "--no-escape", "--log-disable"]
    assert token_ids(ridge, model, text) == json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@pytest.mark.parametrize("scheme", ["legacy", "first", "always", "never", "split"])
def test_where_sentencepiece_puts_a_space(ridge, pieces, tmp_path, scheme):
    tokenizer, keys = as_tokenizer(pieces), piece_keys(pieces)
    if scheme == "legacy":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif scheme == "split":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=True)
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
        keys["metaspace.prepend_scheme"] = scheme
    folder = write_folder(tmp_path, json.loads(tokenizer.to_str()))
    for model in [folder] if scheme == "split" else [folder, write_gguf(tmp_path / "model.gguf", keys)]:
        for text in [*TURNS, TEXTS["code"] + TEXTS["emoji"]]:
            assert token_ids(ridge, model, text) == tokenizer.encode(text).ids, (text, model)


@pytest.mark.parametrize("architecture", ["gemma3", "gemma4"])
def test_ollamas_gemma_files(ridge, pieces, tmp_path, architecture):
    """They call every tokenizer "llama", and do not say that no space is put first."""
    tokenizer, keys = as_tokenizer(pieces), piece_keys(pieces)
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    if architecture == "gemma4":  # merged by rank, whatever the scores
        keys |= {"pre": "gemma4", "merges": merges_of(tokenizer), "scores": keys["scores"][::-1], "bos_token_id": 1}
    model = write_gguf(tmp_path / "model.gguf", keys, architecture)
    text = TEXTS["code"].replace("\n", "")
    assert token_ids(ridge, model, text) == tokenizer.encode(text).ids


def test_other_kinds_are_refused(ridge, tmp_path):
    def refusal(model):
        return ridge.refusal("tokenize", model, "--text", "-", stdin="text")

    tokenizer = train("qwen2")
    for key, value, cause in [
        ("model", "t5", "'t5'"),
        ("pre", "novel", "'novel'"),
        ("normalizer.lowercase", True, "normalizer.lowercase"),
        ("normalizer.strip_accents", True, "normalizer.strip_accents"),
        ("remove_extra_whitespaces", True, "remove_extra_whitespaces"),
        ("precompiled_charsmap", [1, 2], "precompiled_charsmap"),
        ("metaspace.prepend_scheme", "first", "prepend_scheme"),
    ]:
        assert cause in refusal(write_gguf(tmp_path / "other.gguf", byte_level_keys(tokenizer, "qwen2") | {key: value}))
    usual = json.loads(tokenizer.to_str())
    for change, cause in [
        ({"model": {"type": "Unigram", "vocab": [["a", 0.0]]}}, "Unigram"),
        ({"model": usual["model"] | {"byte_fallback": True}}, "SentencePiece"),
        ({"model": usual["model"] | {"vocab": {"a": -1}}}, "token -1"),
        ({"model": usual["model"] | {"vocab": {"a": 1e39}}}, "1e+39 where a token's id belongs"),
        ({"added_tokens": [{"id": 1.5, "content": "<s>"}]}, "1.5 where a token's id belongs"),
        ({"model": usual["model"] | {"merges": [7]}}, "damaged"),
        ({"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
    ]:
        assert cause in refusal(write_folder(tmp_path, usual | change))
    (tmp_path / "tokenizer.json").write_text(tokenizer.to_str()[:5000])
    assert "damaged" in refusal(tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    assert "no tokenizer.json" in refusal(tmp_path)
    (tmp_path / "tekken.json").write_text("{}")
    assert "only as tekken.json" in refusal(tmp_path)
