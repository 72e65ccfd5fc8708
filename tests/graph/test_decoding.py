"""`decode` gives Pillow's pixels for whatever Pillow opens, and an `InputError` for the rest."""

import sys
from io import BytesIO

import numpy as np
import pytest
from pipeline_references import Image, assert_same, cropped, decoded, decoder, encoded

from plait import graph as G

simplejpeg = pytest.importorskip("simplejpeg")
ImageOps = pytest.importorskip("PIL.ImageOps")

PLAIN = encoded(37, 50)
FRAME, SCAN = PLAIN.index(b"\xff\xc0"), PLAIN.index(b"\xff\xda")


def by_simplejpeg(space, subsampling):
    pixels = np.dstack([decoded(PLAIN), decoded(PLAIN, "L")])[..., : len(space)]
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), 90, space, subsampling)


def with_sampling(factors):
    """One unit of blocks, declared with other factors than it was encoded with."""
    jpeg = bytearray(simplejpeg.encode_jpeg(decoded(encoded(8, 32)), 90, "RGB", "411"))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = b"\0\x08\0\x08"
    jpeg[frame + 11 : frame + 18 : 3] = factors
    return bytes(jpeg)


def with_orientation(orientation, kind="JPEG"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved_as(kind, exif=exif)


def saved_as(kind, mode="RGB", **options):
    Image.open(BytesIO(PLAIN)).convert(mode).save(file := BytesIO(), kind, **options)
    return file.getvalue()


def decode(jpeg, max_size=(64, 64), *arguments, **options):
    return decoder(lambda x: G.decode(x, max_size, *arguments, **options))(x=jpeg)["y"]


SOUND = {
    "420": PLAIN,
    "422": encoded(37, 50, subsampling=1),
    "444": encoded(64, 64, subsampling=0),
    "440": by_simplejpeg("RGB", "440"),
    "411": by_simplejpeg("RGB", "411"),
    "441": with_sampling(b"\x14\x11\x11"),
    "3x1": with_sampling(b"\x31\x11\x11"),
    "mixed": with_sampling(b"\x21\x21\x21"),
    "one pixel": encoded(1, 1),
    "grey": encoded(37, 50, "L"),
    "progressive": encoded(37, 50, progressive=True),
    "CMYK": encoded(37, 50, "CMYK"),
    "YCCK": by_simplejpeg("CMYK", "444"),
    "RGB": encoded(37, 50, keep_rgb=True, subsampling=0),
    "rotated": with_orientation(6),
    "trailing bytes": PLAIN + b"more",
    "stray bytes in the header": PLAIN[:SCAN] + b"\0\0\0" + PLAIN[SCAN:],
    "stray bytes at the end": PLAIN[:-2] + b"stray" * 9 + PLAIN[-2:],
    **{f"PNG {mode}": saved_as("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    **{kind: saved_as(kind) for kind in ("BMP", "GIF", "PPM", "TGA", "TIFF", "WEBP", "ICO")},
    "TIFF CMYK": saved_as("TIFF", "CMYK", compression="tiff_lzw"),
    "animated": saved_as("GIF", save_all=True, append_images=[Image.new("RGB", (50, 37))]),
}
BROKEN = {
    "is empty": b"",
    "begins b'.x89PNG": b"\x89PNG\r\n\x1a\n" + bytes(40),
    "PNG file is corrupt": SOUND["PNG RGB"][:-300],
    "its format is EPS": saved_as("EPS"),
    "header is corrupt": PLAIN[:FRAME],
    "corrupt or cut short": PLAIN[:-300],
    "cut short": SOUND["CMYK"][:-300],
    "short": SOUND["progressive"][:-300],
}


@pytest.mark.parametrize("mode", ["RGB", "BGR", "L"])
@pytest.mark.parametrize("kind", SOUND)
def test_pillows_pixels(kind, mode):
    assert_same(decode(SOUND[kind], 64, mode), decoded(SOUND[kind], mode))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation(orientation, kind):
    jpeg = with_orientation(orientation, kind)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(BytesIO(jpeg))))
    assert_same(decode(jpeg, expected.shape[:2], exif_rotation=True), expected)
    with pytest.raises(G.InputError, match="max_size"):
        decode(jpeg, expected.shape[1::-1], exif_rotation=True)


def test_unreadable_metadata_rotates_nothing():
    jpeg = encoded(37, 50, exif=b"Exif\0\0not TIFF at all")
    assert_same(decode(jpeg, exif_rotation=True), decoded(jpeg))


@pytest.mark.parametrize("message", BROKEN)
def test_broken_files(message):
    with pytest.raises(G.InputError, match=message):
        decode(BROKEN[message])


@pytest.mark.parametrize("kind", ["420", "CMYK", "3x1"])
def test_size_is_refused_from_the_header_alone(kind):
    jpeg = bytearray(SOUND[kind][: SOUND[kind].index(b"\xff\xda") + 20])
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = b"\xea\x60\xea\x60"
    with pytest.raises(G.InputError, match=r"\(60000, 60000\).*\(64, 64\)"):
        decode(bytes(jpeg))


@pytest.mark.parametrize(("side", "words"), [(5000, r"\(5000, 5000\)"), (60000, "exceeds limit")])
def test_other_formats_are_refused_from_the_header_too(side, words):
    with pytest.raises(G.InputError, match=words):
        decode(f"P6 {side} {side} 255 ".encode())


@pytest.mark.parametrize("kind", ["420", "CMYK"])
def test_strict_refuses_what_pillow_fills_in(kind):
    patched = SOUND[kind][:-300] + b"\xff\xd9"
    assert_same(decode(patched), decoded(patched))
    assert_same(decode(SOUND[kind], strict=True), decoded(SOUND[kind]))
    with pytest.raises(G.InputError, match="damaged"):
        decode(patched, strict=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["420", "progressive", "grey", "rotated", "PNG P", "GIF"])
def test_damage_is_decoded_as_by_pillow_or_refused(kind):
    random, refused = np.random.default_rng(0), 0
    program = decoder(lambda x: G.decode(x, 128), on_error="skip")
    for _ in range(150):
        jpeg = np.frombuffer(SOUND[kind], np.uint8).copy()
        jpeg[random.integers(len(jpeg), size=2)] = random.integers(256, size=2)
        found = program(x=jpeg)["y"]
        refused += found is None
        try:
            if max(Image.open(BytesIO(jpeg)).size) > 128:
                assert found is None
                continue
            expected = decoded(jpeg)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            continue
        assert_same(found, expected)
    assert 0 < refused < 150


@pytest.mark.parametrize("kind", ["420", "CMYK", "grey"])
@pytest.mark.parametrize(("least", "factor"), [(19, 1), (18, 2), (9, 4), (1, 8)])
def test_reduced_decoding(kind, least, factor):
    image = Image.open(BytesIO(SOUND[kind]))
    image.draft(None, (least, least))
    found = decode(SOUND[kind], reduce_to=least)
    assert found.shape == (-(-37 // factor), -(-50 // factor), 3)
    assert_same(found, np.asarray(image.convert("RGB")))


def test_decode_and_crop():
    program = decoder(lambda x: G.decode_and_crop(x, 30, 5, 10, 20, max_size=64, mode="bgr"))
    assert_same(program(x=PLAIN)["y"], cropped(decoded(PLAIN, "BGR"), 30, 5, 10, 20))


def test_refusals(monkeypatch):
    with pytest.raises(G.GraphError, match="allowed: RGB, BGR, L"):
        decode(PLAIN, 64, "YUV")
    with pytest.raises(G.GraphError, match="bytes of a file"):
        decoder(lambda x: G.decode(G.decode(x, 64), 64))
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(G.GraphError, match=r"simplejpeg.*pip install"):
        decode(PLAIN)
