"""Instructions as bytes and text, programs in logs, and the two commands."""

import gzip
import random

import pytest
from microcode import EXAMPLE, example_log, log_of, xn
from typer.testing import CliRunner

from plait.ccu import OPERATIONS, Instruction, decode, encode, log, parse, to_text
from plait.ccu.forms import programs_in
from plait.cli.ccu import app
from plait.errors import ArgumentError, PlanError
from plait.schedules.verdict import check_file

ASSEMBLY = EXAMPLE.with_suffix(".ccu")


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_an_instruction_worked_out_by_hand():
    data = bytes.fromhex(
        "0d10 2002 a000 0000 0100 0001 0400 0000 0000 0000 0000 0100 0700 1000 0900 ff00"
    )
    text = (
        "Wait CKE[9:00ff], Sync locXnId[160] To rmtXnId[544] Use Channel[1], "
        "Set rmtCKE[256:0004], Set CKE[7:0010], clearType[1]"
    )
    assert to_text(decode(data)) == text
    assert encode(parse(text)) == data
    assert parse(text.upper().replace(" ", "  \t")) == parse(text)


def test_any_bytes_survive_the_complete_text():
    chance = random.Random(1)
    headers = [operation.header for operation in OPERATIONS.values()]
    assert len(set(headers)) == 29
    for header in [*headers, 0x0803, 0x8003] * 12:
        body = bytes(chance.choice((0, 1, chance.randrange(256))) for _ in range(30))
        data = header.to_bytes(2, "little") + body
        assert encode(parse(to_text(decode(data), complete=True))) == data


def test_what_hccl_hides_stays_unknown():
    token = Instruction("LoadImdToXn", {"xnId": 3, "immediate": 77, "secFlag": 1})
    assert to_text(token) == "Load immediate[tokenInfo] to Xn[3]"
    assert "immediate" not in parse(to_text(token)).fields


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (xn(1, 2**64), "line 1: immediate is 18446744073709551616; allowed"),
        ("\n" + xn(65536, 0), "line 2: xnId is 65536"),
        ("Load immediate[4 096] to Xn[1]", "has a space"),
        ("Load immediate[1] into Xn[1]", r"nearest form is: Load immediate\[immediate\] to Xn"),
        (f"3: {xn(1, 1)}\n3: {xn(1, 2)}", "line 2: line 1 has another instruction 3"),
        (f"32768: {xn(1, 1)}", "allowed: 0 to 32767"),
        (f"{xn(1, 1)}; xnId[2]", "given twice"),
        (f"{xn(1, 1)}; count[2]", "no field 'count'"),
        (
            "Wait CKE[0:0], Max MS[0:0] with Count[0], DataType[0], Set CKE[0:0], clearType[1]",
            "fit",
        ),
        ("0: Nop", "CCU v2"),
        (f"{xn(1, 1)}, Set CKE[0:0000]", "CCU v2"),
        ("1010" + "00" * 30, "CCU v2"),
        ("00" * 32 + "\n" + "0g" * 32, "line 2: expected pairs"),
        ("\0" * 33, "33 bytes"),
        pytest.param("\0" * 32 * 32769, "1 to 32768 instructions", id="too long"),
        ("# nothing", "no instructions"),
    ],
)
def test_bad_microcode_is_refused_with_its_cause(text, cause):
    with pytest.raises(PlanError, match=cause):
        programs_in(text.encode())


def test_the_commands_undo_each_other(tmp_path):
    binary, text, hexadecimal = tmp_path / "a.bin", tmp_path / "a.ccu", tmp_path / "a.hex.gz"
    assert command("assemble", ASSEMBLY, "-o", binary).exit_code == 0
    assert len(binary.read_bytes()) == 30 * 32
    assert command("disassemble", binary, "-o", text).exit_code == 0
    assert command("assemble", text).stdout_bytes == binary.read_bytes()
    digits = command("assemble", text, "--hex").stdout.upper().replace("\n", "\r\n\r\n")
    hexadecimal.write_bytes(gzip.compress(digits.encode("utf-8-sig")))
    assert command("disassemble", hexadecimal).stdout == text.read_text()
    plain = command("disassemble", binary, "--plain").stdout
    assert plain == text.read_text().replace("; XnIdLength[5]", "") != text.read_text()
    text.write_text(plain)
    assert "instruction 2 does not give XnIdLength" in command("assemble", text).stderr


def test_the_simulators_dump_is_assembly():
    dump = f"ccu total instruction number: 1\n[InstrData][ 4]{xn(1, 2)}\n\n"
    assert programs_in(dump.encode() * 2)[0].to_text() == f"4: {xn(1, 2)}\n"


def test_a_log_gives_each_ranks_program_once(tmp_path):
    path = tmp_path / "run.log"
    path.write_text("".join(f"\x1b[0m{line}\r\n" for line in example_log() * 3))
    programs = programs_in(path.read_bytes())
    assert [(one.rank, one.pid, len(one.instructions)) for one in programs] == [
        (0, 70, 30),
        (1, 71, 30),
    ]
    assert command("disassemble", path, "--rank", 1).stdout.startswith(
        "# rank 1, die 0, PID 71\n0: "
    )
    assert isinstance(command("assemble", path).exception, ArgumentError)
    assert len(command("assemble", path, "--pid", 70).stdout_bytes) == 30 * 32
    (verdict,) = check_file(path)
    assert "launch file" in verdict.findings[0].message


def test_another_program_of_the_same_size_is_not_a_repeat():
    lines = log_of(70, 0, [xn(1, 1)] * 6) + log_of(70, 0, [xn(1, 2)] * 6)
    assert len(log.listings("\n".join(lines))) == 2


def test_torn_lines_are_reported(tmp_path):
    lines = example_log()
    at = next(index for index, line in enumerate(lines) if "[71]19: " in line)
    one, other = lines[at : at + 2]
    lines[at : at + 2] = [one[:-12] + other, one[-12:]]
    path = tmp_path / "run.log"
    path.write_text("\n".join(lines))
    (verdict,) = check_file(path)
    first, second = (finding.message for finding in verdict.findings)
    assert "rank 0" in first and "(missing: 19)" in first
    assert "rank 1" in second and f"(garbled: 19 (line {at + 1}))" in second
    result = command("disassemble", path)
    assert "torn lines" in str(result.exception)
    assert "\n18: " in result.stdout and "\n19: " not in result.stdout


def test_a_torn_heading_is_reported():
    text = "\n".join(example_log()).replace("[71]CcuInstrInfo: start", "[71]CcuInstrInfo: st[info]")
    assert "heading is missing" in log.listings(text)[-1].damage


@pytest.mark.parametrize("name", ["assemble", "disassemble"])
@pytest.mark.parametrize("text", ["", "no microcode\n"])
def test_a_file_in_no_form_is_wrong_usage(tmp_path, name, text):
    (path := tmp_path / "in").write_text(text)
    assert isinstance(command(name, path).exception, ArgumentError)
