"""Decoding and resizing images, against Pillow."""

import io
import struct
import subprocess

import numpy as np
import pytest
from image_files import claiming, png_chunk, png_of, saved, speckled
from PIL import Image, ImageOps
from program import ROOT

KINDS = ["PNG", "JPEG", "WEBP", "GIF"]
FILTERS = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS]


def run(file, *resizing):
    return subprocess.run([ROOT / "build" / "decode_image", *map(str, resizing)], input=file, capture_output=True)


def decoded(file, *resizing):
    done = run(file, *resizing)
    assert done.returncode == 0, done.stderr
    return np.asarray(Image.open(io.BytesIO(done.stdout)))


def refusal(file):
    done = run(file)
    assert done.returncode == 2 and b"; " in done.stderr, done.stderr
    return done.stderr.decode()


def as_shown(file):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB"))


def animation(first):
    return {"save_all": True, "append_images": [speckled(*first.size, first.mode, seed=1)]}


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("PNG", "L", {"transparency": 100}),
        ("PNG", "RGB", animation(speckled(37, 21))),
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 0, "restart_marker_blocks": 2}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        *(("WEBP", mode, {"lossless": exact}) for mode in ("RGB", "RGBA") for exact in (False, True)),
        *(("WEBP", "RGBA", animation(speckled(37, 21, "RGBA")) | {"lossless": exact}) for exact in (False, True)),
        *(("GIF", "P", {"interlace": interlaced}) for interlaced in (False, True)),
        ("GIF", "L", {"transparency": 100, "comment": b"a" * 600}),
        ("GIF", "RGB", animation(speckled(37, 21))),
    ],
)
def test_a_file_gives_pillows_pixels(kind, mode, options):
    file = saved(speckled(37, 21, mode), kind, **options)
    np.testing.assert_array_equal(decoded(file), as_shown(file))


def test_an_animations_first_frame_keeps_its_place():
    first = Image.new("RGBA", (40, 30))
    first.paste(speckled(10, 8), (12, 6))
    file = saved(first, "WEBP", lossless=True, **animation(first))
    assert file[file.index(b"ANMF") + 8] == 6
    np.testing.assert_array_equal(decoded(file), as_shown(file))


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
def test_sixteen_bits_give_what_eight_do(colour, channels):
    values = np.asarray(speckled(9, 5, "RGBA"))[..., :channels]
    deep = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in values)
    plain = png_of(9, 5, b"".join(b"\0" + row.tobytes() for row in values), colour=colour)
    np.testing.assert_array_equal(decoded(png_of(9, 5, deep, 16, colour)), as_shown(plain))


def test_an_interlaced_png_with_a_gamma_keeps_its_values():
    values = np.asarray(speckled(19, 13))
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = b"".join(b"\0" + row.tobytes() for y, down, x, across in passes for row in values[y::down, x::across])
    file = png_of(19, 13, rows, interlace=1, chunks=png_chunk(b"gAMA", struct.pack(">I", 100_000)))
    np.testing.assert_array_equal(decoded(file), values)


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("order", "<>")
def test_a_photo_is_turned_as_its_exif_asks(kind, order):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = order
        exif.update({0x10F: "Maker", 0x112: orientation})
        file = saved(speckled(24, 16), kind, exif=exif, xmp=b"<x/>")
        np.testing.assert_array_equal(decoded(file), as_shown(file))


def test_stray_bytes_around_a_jpegs_parts_do_no_harm():
    file = saved(speckled(24, 16), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\xff")
    untidy = file.replace(b"\xff\xda", b"\0\0\xff\xda") + b"a phone's video"
    np.testing.assert_array_equal(decoded(untidy), as_shown(saved(speckled(24, 16), "JPEG")))


@pytest.mark.parametrize("resampling", range(3))
def test_resizing_gives_pillows_bytes(resampling):
    random = np.random.default_rng(resampling)
    sizes = [*random.integers(1, 150, size=(25, 4)).tolist(), (1, 1, 9, 9), (30, 20, 30, 7), (30, 20, 7, 20)]
    for width, height, *wanted in [*sizes, (30, 20, 30, 20), (3, 400, 5, 40), (1920, 108, 512, 32)]:
        image = speckled(width, height)
        expected = np.asarray(image.resize(wanted, FILTERS[resampling]))
        np.testing.assert_array_equal(decoded(saved(image), *wanted, resampling), expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((kind, {}) for kind in KINDS), ("JPEG", {"progressive": True}), ("WEBP", {"lossless": True})],
)
def test_a_file_that_is_cut_short_is_refused(kind, options):
    file = saved(speckled(40, 40), kind, **options)
    for length in [*range(12, len(file) - 40, len(file) // 12), file.rfind(b"\xff\xda") % (len(file) - 40)]:
        assert "cut short" in refusal(file[:length])


@pytest.mark.parametrize("kind", KINDS)
def test_a_size_past_the_limits_is_refused(kind):
    assert "50000x50000 pixels" in refusal(claiming(kind, 50_000))
    assert "8001x8001 pixels" in refusal(claiming(kind, 8001))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF"])
def test_no_pixels_are_made_up(kind):
    assert "cut short" in refusal(claiming(kind, 500))


def test_other_files_are_refused():
    for file in (b"", b"<svg/>", b"RIFF\0\0\0\0WAVE", saved(speckled(4, 4), "BMP")):
        assert "not a PNG, JPEG, WebP or GIF" in refusal(file)
    assert "larger than 20" in refusal(saved(speckled(4, 4)) + bytes(20 << 20))
    assert "32769x1 pixels" in refusal(saved(Image.new("L", (32769, 1))))
    file = saved(speckled(8, 8), "JPEG", progressive=True)
    assert "100 scans" in refusal(file[:-2] + file[file.rfind(b"\xff\xda") : -2] * 100 + file[-2:])
