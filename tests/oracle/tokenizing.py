"""Texts that are hard to tokenize, and a comparison of `ridge tokenize` with the tokenizers library on them."""

import json
import random
import unicodedata
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

SOURCES = Path(__file__).resolve().parents[2] / "src" / "text"


def random_text(alphabet, count):
    return "".join(random.Random(1).choices(alphabet, k=count))


def old_characters():
    """Those of Unicode 3.2, on whose properties every library's tables agree."""
    every = map(chr, range(0x30000))
    return [c for c in every if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs", "Co")]


TEXTS = {
    "prose": "It's 12:45, and they'RE sure we'Ll pay $1,234,567.890 — “twice”, I'd say… DON'T! naïve Straße ſ's\n" * 3,
    "code": (SOURCES / "bpe" / "merger.cpp").read_text()
    + "\tif (a<<=b) {\r\n\t\treturn camelCaseHTTPName/**/;\r\n}//\n/",
    "scripts": "天空为什么是蓝色的？日本語のテキスト、ｶﾀｶﾅ。한국어 문장 Привет, мир! مرحبا ١٢٣ नमस्ते दुनिया ภาษาไทย ½Ⅻ²"
    * 3,
    "emoji": "👩‍👩‍👧‍👦 🇳🇴🏳️‍🌈 👍🏽👍🏽! ❤️ 1️⃣ a😀b 🫠\n" * 3,
    "white space": random_text(
        [*" \t\n\r\v\f\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff", "  ", "a", "1", "."], 3000
    ),
    "marks": random_text("aeoAΩ \u0301\u0323\u0308\u0327\u0344\u212b\u0958\u1100\u1161\u11a8\uac00\u0f73ṩ", 3000),
    "mixed": random_text([*"aZ09'sStTlL /\n-_é中\0", "'re", "<|im_end|>", "<|im_", "<think>", "<mask>", "  "], 5000),
    "every character": "".join(old_characters()),
    "long runs": "".join(run * 20_000 + "x" for run in ("a", " ", "\n", "7", "!", "A", " \n", "中")),
    "one space": " ",
}


def write_folder(folder, description):
    save_file({"unused": np.zeros(1, np.float32)}, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return folder


def token_ids(ridge, model, text):
    return [*map(int, ridge("tokenize", model, "--text", "-", stdin=text).stdout.split())]


def check(ridge, tokenizer, *files):
    for name, text in TEXTS.items():
        expected = tokenizer.encode(text).ids
        for model in files:
            np.testing.assert_array_equal(token_ids(ridge, model, text), expected, err_msg=f"{name} with {model.name}")
