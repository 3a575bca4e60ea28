"""Image files, whole and broken, and a reciter that can be shown them."""

import base64
import io
import struct
import zlib

import gguf_writer
import numpy as np
from PIL import Image
from serving import STRICT_XML, write_reciter

# It shows a user's images, as SmolVLM's does. It has no way to show those of a tool's result.
TEMPLATE = STRICT_XML.with_stem("pictures")
MARKERS = ["<image>", "<fake_token_around_image>", "<global-img>"]
WRITTEN = f"<fake_token_around_image><global-img>{'<image>' * 4}<fake_token_around_image>"


def speckled(width, height, mode="RGB", seed=0):
    values = np.random.default_rng(seed).integers(256, size=(height, width, 4), dtype=np.uint8)
    return Image.fromarray(values).convert(mode)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def as_base64(file):
    return base64.b64encode(file).decode()


def data_url(file, kind="png"):
    return f"data:image/{kind};base64,{as_base64(file)}"


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png_of(width, height, rows, depth=8, colour=2, interlace=0, chunks=b""):
    """For what Pillow does not write. `rows` holds each row's filter and bytes."""
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace))
    return b"\x89PNG\r\n\x1a\n" + header + chunks + png_chunk(b"IDAT", zlib.compress(rows)) + png_chunk(b"IEND", b"")


def claiming(kind, side):
    """A small file whose header claims so many pixels a side."""
    if kind == "PNG":
        return png_of(side, side, bytes(100))
    file = bytearray(saved(speckled(16, 16, "RGBA" if kind == "WEBP" else "RGB"), kind))
    if kind == "JPEG":
        struct.pack_into(">HH", file, file.index(b"\xff\xc0") + 5, side, side)
    elif kind == "GIF":
        struct.pack_into("<HH", file, 6, side, side)
        struct.pack_into("<HH", file, file.index(b",\0\0\0\0\x10\0") + 5, side, side)
    else:  # only an animation's canvas may differ from its frames
        file = bytearray(saved(speckled(16, 16), kind, save_all=True, append_images=[speckled(16, 16, seed=1)]))
        file[24:30] = 2 * (side - 1).to_bytes(3, "little")
    return bytes(file)


def write_seeing_reciter(folder, scripts):
    """Beside it lies a tower that makes four rows of zeros of any image, which leave the recital as it is."""
    model = write_reciter(folder / "reciter.gguf", scripts, TEMPLATE.read_text(), MARKERS)
    width, merged, rows = 32, 128, 384
    shapes = {"v.patch_embd": (width, 3, 4, 4), "v.post_ln": (width,)}
    shapes |= {f"v.blk.0.{name}": (width,) for name in ("ln1", "ln2")}
    shapes |= {f"v.blk.0.attn_{name}": (width, width) for name in ("q", "k", "v", "out")}
    shapes |= {"v.blk.0.ffn_up": (2 * width, width), "v.blk.0.ffn_down": (width, 2 * width)}
    shapes = {f"{name}.weight": shape for name, shape in shapes.items()} | {
        f"{name}.bias": shape[:1] for name, shape in shapes.items()
    }
    shapes |= {"v.position_embd.weight": (16, width), "mm.model.fc.weight": (rows, merged)}
    sizes = {"block_count": 1, "embedding_length": width, "feed_forward_length": 2 * width, "attention.head_count": 1}
    sizes |= {"image_size": 16, "patch_size": 4, "projector.scale_factor": 2, "projection_dim": rows}
    keys = {"general.architecture": "clip", "clip.has_vision_encoder": True, "clip.projector_type": "idefics3"}
    keys |= {f"clip.vision.{name}": size for name, size in sizes.items()}
    tensors = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    gguf_writer.write(folder / "mmproj-reciter.gguf", keys, tensors)
    return model
