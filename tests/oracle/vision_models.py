"""Small models that can see, with random weights, written by transformers and converted by llama.cpp."""

import importlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

import flash_next
import gemma_models
import gguf
import gguf_writer
import numpy as np
import tiny_models
import upstream
from safetensors.numpy import load_file, save_file
from tokenizers import AddedToken, Tokenizer

WIDTH = tiny_models.COMMON["hidden_size"]
PATCH = 4
GEMMA4_TOKENS = 70  # the smallest budget that transformers takes
# As in the real towers, a head is no multiple of 16, and the feed-forward width none of 32.
TOWER = {"hidden_size": 48, "intermediate_size": 80, "patch_size": PATCH}
SIGLIP = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "layer_norm_eps": 1e-3}
QWEN = TOWER | {"hidden_size": 144, "depth": 2, "num_heads": 2, "num_position_embeddings": 25, "out_hidden_size": WIDTH}
GEMMA4 = TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 24}
GEMMA4 |= {"position_embedding_size": 3 * GEMMA4_TOKENS}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
EXPERTS |= {"shared_expert_intermediate_size": 32}
COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.5, 0.3, 0.4]}

QWEN_MARKERS = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>"]
GEMMA4_MARKERS = ["<|image|>", "<|image>", "<image|>"]
# The first stands for a row.
MARKERS = {
    "smolvlm": ["<image>", "<fake_token_around_image>", "<global-img>"],
    "qwen3_5": QWEN_MARKERS,
    "qwen3_5_moe": QWEN_MARKERS,
    "qwen4_exp": QWEN_MARKERS,
    "gemma3": ["<image_soft_token>", "<start_of_image>", "<end_of_image>"],
    "gemma4": GEMMA4_MARKERS,
    "gemma4_clipped": GEMMA4_MARKERS,
    "gemma4_unified": GEMMA4_MARKERS,
}
FAMILIES = list(MARKERS)
# Writes only the last message, and for each image what the family's own template does.
TEMPLATE = (
    "{% set content = messages[-1].content %}{% if content is string %}{{ content }}{% else %}"
    "{% for part in content %}{{ part.text if part.type == 'text' else 'MARKER' }}{% endfor %}{% endif %}"
)


def marker_of(family):
    """What the chat template writes for an image."""
    row, start, end = MARKERS[family]
    return start + row + end if family.startswith("qwen") else start if family == "gemma3" else row


def noise(width, height, seed=0):
    """Smooth enough to outlast resizing."""
    from PIL import Image

    coarse = np.random.default_rng(seed).integers(256, size=(height // 3 + 2, width // 3 + 2, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height))


@dataclass
class Seeing:
    family: str
    folder: Path
    model: object
    processor: object  # of images
    tokenizer: Tokenizer

    @property
    def gguf(self):
        return self.folder.parent / f"{self.folder.name}-gguf" / "model.gguf"

    @property
    def mmproj(self):
        return self.gguf.with_name("mmproj.gguf")

    def pixels(self, images):
        """The model's arguments for them."""
        made = self.processor(images=[images] if self.family == "smolvlm" else images, return_tensors="pt")
        return {key: value for key, value in made.items() if key.startswith(("pixel_", "image_"))}

    def rows(self, image):
        import torch

        with torch.no_grad():
            made = self.model.model.get_image_features(**self.pixels([image]), return_dict=True).pooler_output
        return (torch.cat(made) if isinstance(made, tuple | list) else made).reshape(-1, WIDTH).numpy()

    def expansion(self, image):
        """What transformers' processor puts in the place of the template's marker."""
        row, start, end = MARKERS[self.family]
        if self.family == "smolvlm":
            from transformers.models.smolvlm.processing_smolvlm import get_image_prompt_string

            made = self.processor(images=[[image]], return_row_col_info=True)
            return get_image_prompt_string(made["rows"][0][0], made["cols"][0][0], 4, start, row, end)
        if self.family == "gemma3":
            return f"\n\n{start}{row * self.model.config.mm_tokens_per_image}{end}\n\n"
        made = self.processor(images=[image])
        if self.family.startswith("qwen"):
            return start + row * (int(np.prod(made["image_grid_thw"][0])) // 4) + end
        return start + row * int(made["num_soft_tokens_per_image"][0]) + end

    def tokens(self, parts):
        """Of a prompt whose parts are texts and images."""
        text = "".join(part if isinstance(part, str) else self.expansion(part) for part in parts)
        return self.tokenizer.encode(text).ids

    def inputs(self, parts):
        """All of the model's arguments for such a prompt."""
        import torch

        tokens = torch.tensor([self.tokens(parts)])
        given = {"input_ids": tokens} | self.pixels([part for part in parts if not isinstance(part, str)])
        if self.family != "smolvlm":
            kinds = (tokens == self.tokenizer.token_to_id(MARKERS[self.family][0])).long()
            given["token_type_ids" if self.family == "gemma3" else "mm_token_type_ids"] = kinds
        return given


def write_tokenizer(folder, family):
    if family.startswith("gemma4"):
        gemma_models.TOKENIZER.save(str(folder / "tokenizer.json"))
        config = {"bos_token": "<bos>", "eos_token": "<eos>"}
    else:
        tiny_models.write_tokenizer(folder)
        config = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "</s>", "pad_token": "</s>"}
        config |= {"tokenizer_class": "PreTrainedTokenizerFast"}
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in MARKERS[family]])
    tokenizer.save(str(folder / "tokenizer.json"))
    config["chat_template"] = TEMPLATE.replace("MARKER", marker_of(family))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


def processor_of(model_type, name, **settings):
    """From its own module, since the package's top level offers some of them only with torchvision."""
    module = importlib.import_module(f"transformers.models.{model_type}.image_processing_pil_{model_type}")
    return getattr(module, f"{name}ImageProcessorPil")(**settings)


def smolvlm(library, family, text, ids, vision):
    vision = SIGLIP | {"image_size": 8 * PATCH} | vision
    own = {"scale_factor": 4, "image_token_id": ids[0], "pad_token_id": None}
    text = tiny_models.COMMON | {"model_type": "llama", "architectures": ["VLlama3ForCausalLM"]} | text
    config = library.SmolVLMConfig(text_config=text, vision_config=vision, **own)
    sizes = {"size": {"longest_edge": 24 * PATCH}, "max_image_size": {"longest_edge": 8 * PATCH}}
    return config, processor_of("smolvlm", "SmolVLM", **sizes, **COLOURS)


def qwen(library, family, text, ids, vision):
    usual = {
        "qwen3_5": tiny_models.QWEN35,
        "qwen3_5_moe": tiny_models.QWEN35 | EXPERTS,
        "qwen4_exp": flash_next.SETTINGS,
    }
    own = dict(zip(("image_token_id", "vision_start_token_id", "vision_end_token_id"), ids, strict=True))
    config = library.AutoConfig.for_model(
        family, text_config=tiny_models.COMMON | usual[family] | text, vision_config=QWEN | vision, **own
    )
    # The limits that Ridge takes for an mmproj file, which states none.
    size = {"shortest_edge": 64 * (2 * PATCH) ** 2, "longest_edge": 4096 * (2 * PATCH) ** 2}
    return config, processor_of("qwen2_vl", "Qwen2VL", size=size, patch_size=PATCH, **COLOURS)


def gemma3(library, family, text, ids, vision):
    text = tiny_models.COMMON | gemma_models.GEMMA3 | {"rope_parameters": gemma_models.ROPE3} | text
    own = dict(zip(("image_token_index", "boi_token_index", "eoi_token_index"), ids, strict=True))
    vision = SIGLIP | {"image_size": 10 * PATCH} | vision
    config = library.Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=25, **own)
    size = {"height": 10 * PATCH, "width": 10 * PATCH}
    return config, processor_of("gemma3", "Gemma3", size=size, image_seq_length=25, **COLOURS)


def gemma4(library, family, text, ids, vision):
    own = {"vocab_size_per_layer_input": text["vocab_size"], "bos_token_id": 2, "eos_token_id": 1}
    own |= {"use_bidirectional_attention": None if family == "gemma4_clipped" else "vision"}
    text = tiny_models.COMMON | gemma_models.GEMMA4 | own | text
    own = dict(zip(("image_token_id", "boi_token_id", "eoi_token_id"), ids, strict=True))
    if family != "gemma4_unified":
        vision = GEMMA4 | {"use_clipped_linears" if family == "gemma4_clipped" else "standardize": True} | vision
        config = library.Gemma4Config(text_config=text, vision_config=vision, **own)
        return config, processor_of("gemma4", "Gemma4", patch_size=PATCH, max_soft_tokens=GEMMA4_TOKENS)
    vision = {"mm_embed_dim": 40, "output_proj_dims": 40, "mm_posemb_size": 90, "patch_size": PATCH} | vision
    config = library.Gemma4UnifiedConfig(
        text_config=text, vision_config=vision, audio_config={"audio_embed_dim": 8}, **own
    )
    # Its own processor needs torchvision, and joins three patches a side into the one that this makes.
    processor = {"patch_size": 3 * PATCH, "pooling_kernel_size": 1, "max_soft_tokens": GEMMA4_TOKENS}
    return config, processor_of("gemma4", "Gemma4", **processor)


def randomise(name, tensor, family):
    if not tensor.is_floating_point():
        return
    if name.endswith(("_min", "_max")):
        tensor.uniform_(1, 2).mul_(-1 if name.endswith("_min") else 1)
    elif name.endswith(("layer_scalar", "scale")) or "patch_ln" in name and name.endswith("weight"):
        tensor.uniform_(0.5, 1.5)
    elif tensor.ndim > 3:  # a patch's weights
        tensor.normal_(0, tensor[0].numel() ** -0.5)
    else:
        tiny_models.randomise(name, tensor)
    if "pos" in name and "embed" in name and tensor.ndim > 1:
        tensor.normal_(0, 0.5)
    if family.startswith("gemma4") and name.endswith("k_norm.weight"):
        tensor.mul_(2 * len(tensor) ** -0.5)  # nothing else scales the scores


def rename_tensors(folder, pattern, replacement):
    path = folder / "model.safetensors"
    tensors = {re.sub(pattern, replacement, name): values for name, values in load_file(path).items()}
    save_file(tensors, path, {"format": "pt"})


def write(folder, family, vision=None, **text):
    """Saves a model with its tokenizer and image processor. The keywords are settings of its language model."""
    import torch
    import transformers

    torch.manual_seed(1)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = write_tokenizer(folder, family)
    ids = [tokenizer.token_to_id(token) for token in MARKERS[family]]
    text = {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 2048} | text
    describe = next(each for each in (smolvlm, qwen, gemma3, gemma4) if family.startswith(each.__name__))
    config, processor = describe(transformers, family, text, ids, vision or {})
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for name, tensor in model.state_dict().items():
        randomise(name, tensor, family)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if family == "gemma3":  # as published; the converter does not know the names that transformers now saves
        rename_tensors(folder, r"vision_tower\.(vision_model\.)?", "vision_tower.vision_model.")
    return Seeing(family, folder, model.eval(), processor, tokenizer)


def read_gguf(path):
    """Its keys and tensors, as gguf_writer takes them."""
    reader = gguf.GGUFReader(path)
    keys = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    return keys, {tensor.name: np.array(tensor.data) for tensor in reader.tensors}


def convert(models, with_text=True):
    """Writes each one's `mmproj`, and its `gguf` beside that."""
    jobs = []
    for each in models:
        each.gguf.parent.mkdir(exist_ok=True)
        jobs.append([each.folder, "--outfile", each.mmproj, "--outtype", "f32", "--mmproj"])
        headless = ["--no-mtp"] * each.family.startswith("qwen")
        jobs += [[each.folder, "--outfile", each.gguf, "--outtype", "f32", *headless]] * with_text
    upstream.convert(jobs)
    for each in models:
        if each.family.startswith("gemma4"):  # the converter does not carry the budget over
            keys, tensors = read_gguf(each.mmproj)
            budget = {"clip.vision.image_max_pixels": GEMMA4_TOKENS * (3 * PATCH) ** 2}
            gguf_writer.write(each.mmproj, keys | budget, tensors)
