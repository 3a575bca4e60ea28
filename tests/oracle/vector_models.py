"""Embedding and reranking models, small and random or as published, and what transformers computes with them."""

import json
import re
import shutil
import string
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from program import ROOT
from safetensors.numpy import load_file, save_file
from tiny_models import COMMON, randomise
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from tokenizers.implementations import BertWordPieceTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
SENTENCE_FILES = ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "##ing", ".", ",", "?"]
PIECES += [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
ENCODER = {
    "vocab_size": len(PIECES),
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "max_position_embeddings": 512,
    "layer_norm_eps": 1e-2,  # large enough to matter
}
DECODER = COMMON | {"vocab_size": 263, "head_dim": 32, "max_position_embeddings": 1024}
# nomic's own config.json has other names than transformers'.
NOMIC = {
    "model_type": "nomic_bert",
    "architectures": ["NomicBertModel"],
    "vocab_size": len(PIECES),
    "type_vocab_size": 2,
    "n_embd": 96,
    "n_inner": 160,
    "n_layer": 2,
    "n_head": 3,
    "n_positions": 8192,
    "layer_norm_epsilon": 1e-2,
    "activation_function": "swiglu",
    "rotary_emb_base": 300,
    "rotary_emb_fraction": 1.0,
    "rotary_emb_scale_base": None,
} | dict.fromkeys(
    ["causal", "prenorm", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "rotary_emb_interleaved"], False
)
QUESTION = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web '
    "search query, retrieve relevant passages that answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)

# By name: the model's type, its class, its pooling unless it ranks, and its settings.
KINDS = {
    "bert": ("bert", "AutoModel", "mean", ENCODER),
    "bert-first": ("bert", "AutoModelForMaskedLM", "cls", ENCODER),
    "bert-ranker": ("bert", "AutoModelForSequenceClassification", None, ENCODER | {"num_labels": 1}),
    "nomic": ("nomic_bert", "AutoModel", "mean", ENCODER | {"rope_parameters": {"rope_theta": 300.0}}),
    "qwen3": ("qwen3", "AutoModel", "lasttoken", DECODER),
    "qwen3-mean": ("qwen3", "AutoModel", "mean", DECODER),
    "qwen3-reranker": ("qwen3", "AutoModelForCausalLM", None, DECODER),
}


def published(repository):
    names = FILES + (SENTENCE_FILES if repository == MINILM else [])
    return [Path(hf_hub_download(repository, name)) for name in names][0].parent


def write_modules(folder, kind, settings):
    steps = {"": "Transformer", f"1_{kind}": kind}
    modules = [{"path": path, "type": f"sentence_transformers.models.{name}"} for path, name in steps.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / f"1_{kind}").mkdir()
    (folder / f"1_{kind}" / "config.json").write_text(json.dumps(settings))


def write_tokenizer(folder, model_type, pooling):
    if model_type == "qwen3":
        merges = [("n", "o"), ("y", "e"), ("ye", "s"), ("t", "h")]
        tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
        tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(tokens)}, merges))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        )
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
        if pooling:
            end = ("<|endoftext|>", len(tokens))
            closing = processors.TemplateProcessing(single=f"$A {end[0]}", special_tokens=[end])
            tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), closing])
        config = {"eos_token": "<|im_end|>", "tokenizer_class": "PreTrainedTokenizerFast"}
    else:
        tokenizer = BertWordPieceTokenizer({piece: id for id, piece in enumerate(PIECES)})
        config = {"tokenizer_class": "BertTokenizer"} | {f"{n}_token": f"[{n.upper()}]" for n in ("cls", "sep", "unk")}
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def write(folder, kind):
    """Saves a model of that kind, with random weights."""
    import torch
    import transformers

    model_type, auto, pooling, settings = KINDS[kind]
    torch.manual_seed(1)
    model = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(model_type, **settings))
    for name, parameter in model.named_parameters():
        randomise(name.lower().replace("emb_ln", "norm"), parameter.data)
    model.save_pretrained(folder)
    write_tokenizer(folder, model_type, pooling)
    if pooling:
        write_modules(folder, "Pooling", {"pooling_mode": pooling})
    elif model_type == "qwen3":
        write_modules(folder, "LogitScore", {"true_token_id": 258, "false_token_id": 256})
    return Expected(folder, model.eval(), pooling)


def as_nomic_publishes(folder, target, with_both_names):
    """Later revisions have transformers' names too, and the converter needs both."""
    shutil.copytree(folder, target)
    kept = json.loads((folder / "config.json").read_text()) if with_both_names else {}
    (target / "config.json").write_text(json.dumps(kept | NOMIC))
    return target


def with_renamed_tensors(folder, target, renames):
    shutil.copytree(folder, target)
    tensors = load_file(folder / "model.safetensors")
    for old, new in renames.items():
        tensors = {name.replace(old, new): values for name, values in tensors.items()}
    save_file(tensors, target / "model.safetensors")
    return target


def with_pooler_kept(folder, parent):
    """A copy that the manual's own script has prepared for llama.cpp's converter."""
    target = shutil.copytree(folder, parent / "reranker")
    script = re.search(r"<<'END'\n(.*?)\nEND", (ROOT / "docs" / "embeddings.md").read_text(), re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", script], cwd=parent, check=True)
    return target


class Expected:
    """What transformers and the tokenizers library give, one input at a time."""

    def __init__(self, folder, model, pooling=None):
        self.folder, self.model, self.pooling = folder, model, pooling
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.is_decoder = model.config.model_type == "qwen3"

    def encode(self, *texts, limit=10**6):
        self.tokenizer.enable_truncation(limit)
        return self.tokenizer.encode(*texts)

    def run(self, model, **lists):
        import torch

        with torch.no_grad():
            return model(**{name: torch.tensor([values]) for name, values in lists.items()})[0][0].numpy()

    def tokens(self, text, limit=10**6):
        return self.encode(text, limit=limit).ids

    def vector(self, text, limit=10**6):
        rows = self.run(self.model.base_model, input_ids=self.tokens(text, limit))
        return {"mean": rows.mean(0), "cls": rows[0], "lasttoken": rows[-1]}[self.pooling]

    def logit(self, query, document, limit=10**6):
        if self.is_decoder:
            logits = self.run(self.model, input_ids=self.encode(QUESTION.format(query, document)).ids)[-1]
            return logits[self.tokenizer.token_to_id("yes")] - logits[self.tokenizer.token_to_id("no")]
        pair = self.encode(query, document, limit=limit)
        return self.run(self.model, input_ids=pair.ids, token_type_ids=pair.type_ids)[0]


def unit(vectors):
    vectors = np.array(vectors)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def embed(server, inputs, **fields):
    reply = server.json("/v1/embeddings", {"input": inputs} | fields)
    return np.array([item["embedding"] for item in reply["data"]])


def logits(server, query, documents, **fields):
    """In the documents' order."""
    reply = server.json("/v1/rerank", {"query": query, "documents": documents, "raw_scores": True} | fields)
    return np.array([item["relevance_score"] for item in sorted(reply["results"], key=lambda item: item["index"])])
