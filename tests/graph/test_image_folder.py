"""ImageFolder finds and orders files by torchvision's rules."""

import pytest

from plait.graph.loader import ImageFolder


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_classes_and_files_are_sorted_as_text_folder_by_folder(tmp_path):
    expected = ["10/a.png", "9/.hidden.jpg", "Z/B.JPEG", "Z/a.webp", "a/z.jpg", "a/b/1.tif"]
    expected += ["a/b-c/1.bmp", "a/b/c.jpg/1.ppm"]
    touch(tmp_path, *expected, "loose.jpg", "a/notes.txt", "a/moving.gif")
    folder = ImageFolder(tmp_path)
    assert folder.classes == ["10", "9", "Z", "a"]
    assert folder.class_to_idx == {"10": 0, "9": 1, "Z": 2, "a": 3}
    assert folder.targets == [0, 1, 2, 2, 3, 3, 3, 3]
    paths = [str(tmp_path / name) for name in expected]
    assert list(folder) == folder.samples == list(zip(paths, folder.targets, strict=True))


def test_links_are_followed_unless_they_lead_back_up(tmp_path):
    touch(tmp_path, "root/a/1.jpg", "elsewhere/2.jpg")
    links = {"b": "../elsewhere", "a/more": "../../elsewhere", "a/up": "..", "a/self": "self"}
    for name, target in links.items():
        (tmp_path / "root" / name).symlink_to(target)
    paths = [str(tmp_path / "root" / name) for name in ("a/1.jpg", "a/more/2.jpg", "b/2.jpg")]
    assert ImageFolder(tmp_path / "root").samples == list(zip(paths, [0, 0, 1], strict=True))


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        ImageFolder(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="no class folder"):
        ImageFolder(tmp_path)
    touch(tmp_path, "cat/notes.txt", "dog/1.jpg")
    with pytest.raises(FileNotFoundError, match="hold no image: cat;"):
        ImageFolder(tmp_path)
    assert ImageFolder(tmp_path, allow_empty=True).targets == [1]
