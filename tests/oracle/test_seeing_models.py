"""The logits of whole models for prompts with images, against transformers."""

import subprocess
from functools import partial

import numpy as np
import pytest
import tiny_models
import vision_models
from comparing import SYNTHETIC_LIMIT, mean_kl
from program import ROOT
from vision_models import FAMILIES, MARKERS, noise

IMAGES = [noise(75, 50), noise(41, 97, 1), noise(64, 64, 2)]
ONE = ["See ", IMAGES[0], " and say what this shows."]
SEVERAL = ["See ", IMAGES[0], " then", IMAGES[1], IMAGES[2], " and say how the three differ."]
WHOLE = 512  # a batch size that holds every prompt
# Among hundreds of tokens some router is near a tie, which 16-bit operands may break the other way.
ALL_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4}
SETTINGS = {
    "qwen4_exp": ALL_EXPERTS,
    # The last pairs are beyond the sections for rows and columns.
    "qwen3_5_moe": ALL_EXPERTS
    | {"rope_parameters": tiny_models.QWEN35["rope_parameters"] | {"mrope_section": [5, 2, 1]}},
    # A later layer that borrows the window's keys.
    "gemma4": {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
    },
    # As in E2B and E4B.
    "gemma4_clipped": {"hidden_size_per_layer_input": 16, "pad_token_id": 3},
}


class Case:
    def __init__(self, root, family, **settings):
        self.seeing = vision_models.write(root / "folder", family, **settings)
        self.images = [root / f"{index}.png" for index in range(len(IMAGES))]
        for image, path in zip(IMAGES, self.images, strict=True):
            image.save(path)

    def expected(self, parts):
        import torch

        model, inputs = self.seeing.model, self.seeing.inputs(parts)
        if self.seeing.family == "gemma4_unified":
            # By itself, its forward pass lets an image's rows see one another in global layers too. That contradicts
            # the masks that it makes for generating, Gemma 4's other sizes and llama.cpp.
            rows, kinds = torch.zeros(*inputs["input_ids"].shape, 1), inputs["mm_token_type_ids"]
            inputs["attention_mask"] = model.create_masks_for_generate(model.config, rows, None, None, None, kinds)
        with torch.no_grad():
            return model(**inputs).logits[0].numpy()

    def divergence(self, form, place, readings, kernels="plain"):
        """The worst of the readings, each of which is a prompt and a batch size."""
        seeing = self.seeing
        files = [seeing.folder] * 2 if form == "folder" else [seeing.gguf, seeing.mmproj]
        placeholder = seeing.tokenizer.token_to_id(MARKERS[seeing.family][0])
        images = self.images[: max(sum(not isinstance(part, str) for part in parts) for parts, _ in readings)]
        lines = "\n".join(" ".join(map(str, [size, *seeing.tokens(parts)])) for parts, size in readings)
        command = [ROOT / "build" / "prompt_logits", *files, place, kernels, str(placeholder), *images]
        done = subprocess.run(command, input=lines.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        expected = [self.expected(parts) for parts, _ in readings]
        logits = np.frombuffer(done.stdout, np.float32).reshape(sum(map(len, expected)), -1)
        found = np.split(logits, np.cumsum([len(each) for each in expected[:-1]], dtype=int))
        if seeing.family == "qwen4_exp" and kernels == "defaults":
            from near_ties import least_divergence

            forwards = [partial(self.expected, parts) for parts, _ in readings]
            return np.max([least_divergence(each, own) for each, own in zip(forwards, found, strict=True)])
        return np.max([mean_kl(each, own) for each, own in zip(expected, found, strict=True)])


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return {family: Case(tmp_path_factory.mktemp(family), family, **SETTINGS.get(family, {})) for family in FAMILIES}


@pytest.fixture(scope="module")
def converted(cases):
    vision_models.convert([case.seeing for case in cases.values()])


@pytest.fixture(params=["folder", "gguf"])
def form(request):
    if request.param == "gguf":
        request.getfixturevalue("converted")
    return request.param


@pytest.mark.extra_cases("gguf")
@pytest.mark.parametrize("family", FAMILIES)
def test_on_the_cpu(cases, family, form):
    readings = [(ONE, WHOLE), (SEVERAL, WHOLE), (SEVERAL, 37), (SEVERAL, 1)]
    assert cases[family].divergence(form, "cpu", readings) < SYNTHETIC_LIMIT


@pytest.mark.extra
@pytest.mark.parametrize(("family", "place"), [("qwen3_5_moe", "offload"), ("gemma4_clipped", "split")])
def test_with_a_part_on_the_cpu(cases, family, place):
    assert cases[family].divergence("folder", place, [(ONE, 37)]) < SYNTHETIC_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_on_vulkan(cases, family, form):
    readings = [(ONE, WHOLE), (SEVERAL, WHOLE), (SEVERAL, 1)]
    assert cases[family].divergence(form, "vulkan", readings) < SYNTHETIC_LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_kernels(cases, family, form):
    readings = [(SEVERAL, WHOLE), (ONE, 1)]
    assert cases[family].divergence(form, "vulkan", readings, "defaults") < SYNTHETIC_LIMIT


def test_a_gemma_4_folder_says_whether_an_images_rows_see_one_another(tmp_path):
    case = Case(tmp_path, "gemma4", use_bidirectional_attention=None)
    assert case.divergence("folder", "cpu", [(ONE, WHOLE)]) < SYNTHETIC_LIMIT
    tiny_models.edit_json(
        case.seeing.folder / "config.json",
        text_config=case.seeing.model.config.text_config.to_dict() | {"use_bidirectional_attention": "vision"},
    )
    assert case.divergence("folder", "cpu", [(ONE, WHOLE)]) > 10 * SYNTHETIC_LIMIT
