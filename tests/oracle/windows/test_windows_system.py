"""What ridge.exe takes from Windows itself: the console, paths, ports and the decoders of images."""

import json
import re
import termios
import tty

import pytest
from hybrid_model import write_hybrid
from image_files import saved, speckled, write_seeing_reciter
from serving import wait_for
from terminal import Terminal

GREEDY = ("--temp", 0, "--device", "cpu")
ESCAPES = re.compile(r"\x1b\[[?0-9;]*[A-Za-z]")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_hybrid(tmp_path_factory.mktemp("system") / "hybrid.gguf")


class Console(Terminal):
    """Wine's console redraws its screen, and may write a space as a move of the cursor."""

    def __init__(self, ridge, *arguments):
        super().__init__(ridge.path, *map(ridge.spelt, arguments))

    def await_prompt(self):
        """Wine takes the terminal over only at the first read. Until then, Linux would edit the line."""
        self.expect(">")
        wait_for(lambda: not termios.tcgetattr(self.keyboard)[tty.LFLAG] & termios.ICANON)

    def prompt_tokens(self):
        return int(self.expect(r"prompt:\D+?(\d+)\W+tokens")[1])


def test_the_console_edits_lines_in_any_script_and_keeps_a_paste_whole(ridge, model):
    flags = ("--no-think", "-n", 2, *GREEDY)
    with Console(ridge, "run", model, *flags) as console:
        for keys, message in [("ппр\x7fивет\x1b[D\x1b[D\x1b[Dр\r", "ппирвет"), ("one\rtwo\r", "one\ntwo")]:
            console.await_prompt()
            console.type(keys)
            expected = json.loads(ridge("run", model, message, *flags, "--json").stdout)["read_tokens"]
            assert console.prompt_tokens() == expected
            console.await_prompt()
            console.type("/clear\r")


def test_ctrl_c_stops_a_reply_or_a_line_and_the_chat_goes_on(ridge, model):
    with Console(ridge, "run", model, "--no-think", "-c", 200000, *GREEDY) as console:
        console.await_prompt()
        console.type("x\r")
        console.expect(r"(\x1b\[\?25l[a-h]+\x1b\[\?25h){5}")
        console.type("\x03")
        console.expect("reply:")
        console.await_prompt()
        console.type("unsent")
        console.expect("t")
        console.type("\x03")
        console.await_prompt()
        console.type("\x04")
        assert console.process.wait(60) == 0


def test_the_console_shows_any_script(ridge):
    with Console(ridge, "inspect", "D:\\нет\\模型.gguf") as console:
        assert "D:\\нет\\模型.gguf" in ESCAPES.sub("", console.expect(r"(?s).*;")[0])


def test_files_are_read_and_written_beyond_260_characters(ridge, model, tmp_path):
    folder = tmp_path.joinpath(*["очень длинное имя 模型"] * 14)
    folder.mkdir(parents=True)
    (folder / "вопрос.txt").write_text("abc")
    copy = write_hybrid(folder / "модель.gguf")
    assert len(ridge.spelt(copy)) > 300
    assert ridge("tokenize", copy, "--text", folder / "вопрос.txt").stdout == (
        ridge("tokenize", model, "--text", "-", stdin="abc").stdout
    )
    ridge("eval", copy, "--text", folder / "вопрос.txt", "--logits", folder / "ответ.npy", "--device", "cpu")
    assert (folder / "ответ.npy").stat().st_size > 0


def test_every_format_of_image_is_decoded(ridge, tmp_path):
    model = write_seeing_reciter(tmp_path, {"@look": "Seen it."})
    flags = []
    for kind in ("PNG", "JPEG", "WEBP", "GIF"):
        (tmp_path / kind).write_bytes(saved(speckled(20, 12), kind))
        flags += ["--image", tmp_path / kind]
    assert ridge("run", model, *flags, "@look", *GREEDY).stdout.strip() == "Seen it."
    # libpng and libjpeg report damage with a long jump.
    for kind in ("PNG", "JPEG"):
        (tmp_path / kind).write_bytes((tmp_path / kind).read_bytes()[:-100])
        assert "cut short" in ridge.refusal("run", model, "--image", tmp_path / kind, "@look", *GREEDY)


def test_a_prompt_that_starts_with_a_slash_is_no_flag(ridge, model):
    assert json.loads(ridge("run", model, "/help", "-n", 1, *GREEDY, "--json").stdout)["read_tokens"] > 0
