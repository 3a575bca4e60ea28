"""Each instruction's results on awkward values, against AMD's pseudocode."""

import functools
import itertools

import numpy as np
import pseudocode
import pytest
from counts import Dispatch
from machine_code import run_kernel, wait_for_loads
from pseudocode import ALL, MASK, OLD

THREADS = 1024
ROW_BYTES = 4 * THREADS
# Limits of integers; zeros, infinities, a NaN, a denormal and a tie as f32, and some of those as f16.
EDGES = [0, 1, MASK, 0x7FFFFFFF, 0x80000000, 0x7F800000, 0xFF800000, 0x40200000, 0xBC007C00, 0x00118000]

pytestmark = pytest.mark.parametrize("wave_size", [32, 64])


@functools.cache
def sources():
    """Three rows: every pair of edges, then random bits, then floats of moderate size."""
    random = np.random.default_rng(1)
    rows = random.integers(0, 1 << 32, (3, THREADS), np.uint32)
    rows[:, 600:] = random.normal(0, 4, (3, THREADS - 600)).astype(np.float32).view(np.uint32)
    rows[:2, :100] = np.array(list(itertools.product(EDGES, EDGES))).T
    rows[2, :100:2] = random.choice(EDGES, 50)
    # The scalar cases take each wave's first lane.
    rows[:2, 128:640:32] = random.choice(EDGES, (2, 16))
    return rows


def cases_for(radeon, table):
    return [(text, formula) for text, formula, *only in table if radeon.generation in (only[0] if only else ALL)]


def results_of(radeon, folder, wave_size, texts):
    """For each piece of assembly, the row that it leaves in v4."""
    wait = wait_for_loads(radeon.generation)
    lines = ["v_lshlrev_b32 v0, 2, v0"]
    for row in range(3):
        lines += [f"s_mov_b32 s8, {row * ROW_BYTES}", f"buffer_load_dword v{11 + row}, v0, s[4:7], s8 offen"]
    for row, text in enumerate(texts, 3):
        lines += [wait, *(f"v_mov_b32 v{k}, v{10 + k}" for k in (1, 2, 3)), f"v_mov_b32 v4, {OLD}", text, wait]
        lines += [f"s_mov_b32 s8, {row * ROW_BYTES}", "buffer_store_dword v4, v0, s[4:7], s8 offen"]
    text = "\n".join(lines).replace("VCC", "vcc" if wave_size == 64 else "vcc_lo")
    data = np.vstack([sources(), np.zeros((len(texts), THREADS), np.uint32)])
    done = run_kernel(folder, radeon.gpu, text, data, THREADS, wave_size)
    assert done.returncode == 0, done.stderr
    return done.words.reshape(-1, THREADS)[3:]


@functools.cache
def expected_of(formula):
    with np.errstate(all="ignore"):
        return np.array([formula(*lane) & MASK for lane in sources().T.tolist()], np.uint32)


def with_one_nan(words, kind):
    """The pseudocode does not say which NaN comes out."""
    return np.where(np.isnan(words.view(kind)), kind("nan"), words.view(kind)).view(np.uint32) if kind else words


def assert_same(text, actual, expected):
    for lane in np.flatnonzero(actual != expected)[:1]:
        given = ", ".join(f"{word:#x}" for word in sources()[:, lane])
        pytest.fail(f"{text} of {given} gives {actual[lane]:#x}, not {expected[lane]:#x}")


def test_vector_arithmetic(radeon, wave_size, tmp_path):
    tables = [
        (pseudocode.INTEGERS + pseudocode.PACKED, None),
        (pseudocode.FLOATS, np.float32),
        (pseudocode.HALVES, np.float16),
    ]
    cases = [(text, formula, kind) for table, kind in tables for text, formula in cases_for(radeon, table)]
    rows = results_of(radeon, tmp_path, wave_size, [text for text, _, _ in cases])
    for (text, formula, kind), row in zip(cases, rows, strict=True):
        exact = None if text.startswith(("v_cvt_i32", "v_cvt_u32", "v_frexp_exp")) else kind
        assert_same(text, with_one_nan(row, exact), with_one_nan(expected_of(formula), exact))


def test_scalar_arithmetic(radeon, wave_size, tmp_path):
    cases = cases_for(radeon, pseudocode.SCALARS)
    start = "v_readfirstlane_b32 s10, v1\nv_readfirstlane_b32 s11, v2\ns_cmp_eq_u32 0, 0"
    endings = ["v_mov_b32 v4, s12", "s_cselect_b32 s12, 1, 0\nv_mov_b32 v4, s12"]
    rows = results_of(radeon, tmp_path, wave_size, [f"{start}\n{text}\n{end}" for text, _ in cases for end in endings])
    for (text, formula), both in zip(cases, rows.reshape(-1, 2, THREADS), strict=True):
        expected = [[value & MASK for value in formula(a, b)] for a, b, _ in sources().T[::wave_size].tolist()]
        for actual, wanted in zip(both, np.repeat(expected, wave_size, axis=0).T, strict=True):
            assert_same(text, actual, wanted)


def test_shuffles(radeon, wave_size, tmp_path):
    cases = cases_for(radeon, pseudocode.SHUFFLES)
    waves = sources()[0].reshape(-1, wave_size)
    for (text, formula), row in zip(
        cases, results_of(radeon, tmp_path, wave_size, [text for text, _ in cases]), strict=True
    ):
        lanes = [formula(lane, wave_size) for lane in range(wave_size)]
        assert_same(
            text, row, np.array([[OLD if lane is None else wave[lane] for lane in lanes] for wave in waves]).ravel()
        )


def test_each_word_beyond_a_buffer_reads_as_zero(radeon, wave_size, tmp_path):
    text = "s_mov_b32 s9, s6\ns_mov_b32 s6, 40\nbuffer_load_dwordx2 v[{}], v0, s[4:7], null offen\ns_mov_b32 s6, s9"
    first, second = results_of(radeon, tmp_path, wave_size, [text.format("4:5"), text.format("3:4")])
    inside = np.pad(sources()[0, :10], (0, THREADS - 9))
    assert_same("the first word", first, inside[:-1])
    assert_same("the second word", second, inside[1:])


def test_both_halves_of_a_dual_instruction_read_before_either_writes(radeon, wave_size, tmp_path):
    if radeon.generation == 10 or wave_size == 64:
        pytest.skip("only waves of 32 on RDNA3 and later have these")
    swap = "v_dual_mov_b32 v4, v1 :: v_dual_mov_b32 v1, v4"
    new_v4, new_v1 = results_of(radeon, tmp_path, wave_size, [swap, f"{swap}\nv_mov_b32 v4, v1"])
    assert_same(swap, new_v4, sources()[0])
    assert_same(swap, new_v1, np.full(THREADS, OLD))


def test_products_of_four_bits_count_half_the_cycles_of_eight(radeon, wave_size, tmp_path, monkeypatch):
    if wave_size == 64:
        pytest.skip("only HIP's kernels use these, and their waves have 32 lanes")
    monkeypatch.setenv("RADEON_EMULATOR_LOG", str(tmp_path / "log"))

    def cycles(text):
        assert run_kernel(tmp_path, radeon.gpu, text, np.zeros(1, np.uint32)).returncode == 0
        kernel, *numbers = (tmp_path / "log").read_text().splitlines()[-1].split("\t")
        return Dispatch(kernel, *map(int, numbers)).issue

    # The second sums twice as many terms as the first.
    byte_form, nibble_form = {
        10: ("v_dot4_i32_i8 v8, v16, v20, v8", "v_dot8_i32_i4 v8, v16, v20, v8"),
        11: (
            "v_wmma_i32_16x16x16_iu8 v[8:15], v[16:19], v[20:23], 0",
            "v_wmma_i32_16x16x16_iu4 v[8:15], v[16:17], v[20:21], 0\n" * 2,
        ),
        12: (
            "v_wmma_i32_16x16x16_iu8 v[8:15], v[16:17], v[20:21], 0",
            "v_wmma_i32_16x16x32_iu4 v[8:15], v[16:17], v[20:21], 0",
        ),
    }[radeon.generation]
    expected = {10: 1, 11: 32, 12: 8}[radeon.generation]
    assert (cycles(f"{byte_form}\n{byte_form}"), cycles(nibble_form)) == (2 * expected, expected)
