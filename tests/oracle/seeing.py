"""What the tests of a running vision tower share: a tiny model with its mmproj file, and requests with images."""

import base64
import io
import subprocess
import sys

from PIL import Image
from program import ROOT
from serving import user


def write_seeing(folder):
    """The paths of a random qwen35 and of its tower, which makes at least 64 tokens of an image."""
    subprocess.run([sys.executable, ROOT / "tools" / "write_seeing_model.py", folder, "--tiny"], check=True)
    return folder / "model.gguf", folder / "mmproj.gguf"


def png(image):
    data = io.BytesIO()
    image.save(data, "PNG")
    return data.getvalue()


def in_base64(image):
    return base64.b64encode(png(image)).decode()


def plain(shade, size=(48, 48)):
    return Image.new("RGB", size, (shade, 255 - shade, 90))


def showing(image, text="What is this?"):
    """A user's message in OpenAI's API."""
    url = f"data:image/png;base64,{in_base64(image)}"
    return user([{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}])


def answer(server, messages, **fields):
    """A greedy reply, with the `chances` of its tokens."""
    reply = server.chat(messages, **{"max_tokens": 4, "temperature": 0, "logprobs": True, "ignore_eos": True} | fields)
    return reply | {"chances": [token["logprob"] for token in reply["choices"][0]["logprobs"]["content"]]}
