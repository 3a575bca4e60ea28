"""SmolVLM-256M, the published weights, reads pictures through the official clients as it does in transformers."""

from pathlib import Path

import anthropic
import ollama
import openai
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont
from seeing import in_base64, png, showing
from serving import Server, user

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIDECARS = ["config", "generation_config", "tokenizer", "tokenizer_config", "special_tokens_map", "chat_template"]
SIDECARS += ["preprocessor_config", "processor_config"]
LONGEST_REPLY = 12

pytestmark = pytest.mark.slow


def sign(word):
    image = Image.new("RGB", (800, 200), "white")
    ImageDraw.Draw(image).text((400, 100), word, "black", ImageFont.load_default(130), anchor="mm")
    return image


# Wide pictures make five tiles, where a square one makes seventeen.
CASES = {
    "red": (Image.new("RGB", (400, 100), (220, 0, 0)), "What color is this image?"),
    "blue": (Image.new("RGB", (400, 100), (0, 0, 220)), "What color is this image?"),
    "harbour": (sign("HARBOUR"), "What word is written in this image?"),
}


@pytest.fixture(scope="module")
def folder():
    names = ["model.safetensors", *(f"{name}.json" for name in SIDECARS)]
    (found,) = {Path(hf_hub_download(MODEL, name)).parent for name in names}
    return found


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, "-c", 2048, "--temp", 0, "-n", LONGEST_REPLY) as running:
        yield running


@pytest.fixture(scope="module")
def ask_transformers(folder):
    """Gives the greedy reply and the prompt's length."""
    import torch
    import transformers

    # The package's top level offers it only with torchvision.
    from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

    parts = Idefics3ImageProcessorPil.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
    settings, _ = transformers.Idefics3Processor.get_processor_dict(folder)
    processor = transformers.Idefics3Processor(*parts, settings["image_seq_len"], settings["chat_template"])
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)

    def ask(image, question):
        messages = [user([{"type": "image"}, {"type": "text", "text": question}])]
        prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = processor(text=prompt, images=[image], return_tensors="pt")
        length = inputs["input_ids"].shape[1]
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=LONGEST_REPLY)[0, length:]
        return processor.decode(tokens, skip_special_tokens=True), length

    return ask


def ask_openai(url, image, question):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    reply = client.chat.completions.create(model="smol", messages=[showing(image, question)])
    return reply.choices[0].message.content, reply.usage.prompt_tokens


def ask_anthropic(url, image, question):
    source = {"type": "base64", "media_type": "image/png", "data": in_base64(image)}
    message = user([{"type": "image", "source": source}, {"type": "text", "text": question}])
    client = anthropic.Anthropic(base_url=url, api_key="none")
    reply = client.messages.create(model="smol", max_tokens=LONGEST_REPLY, messages=[message])
    return reply.content[0].text, reply.usage.input_tokens + reply.usage.cache_read_input_tokens


def ask_ollama(url, image, question):
    reply = ollama.Client(url).chat("smol", [user(question) | {"images": [png(image)]}])
    return reply.message.content, reply.prompt_eval_count


@pytest.mark.parametrize("word", CASES)
def test_every_client_gets_the_reply_of_transformers(server, ask_transformers, word):
    text, length = ask_transformers(*CASES[word])
    assert word in text.lower()
    before = server.metric("images_encoded_total")
    for ask in (ask_openai, ask_anthropic, ask_ollama):
        reply, tokens = ask(server.url, *CASES[word])
        assert (reply.strip(), tokens) == (text.strip(), length), ask.__name__
    assert server.metric("images_encoded_total") == before + 1
