"""A fault of each kind that the emulator looks for stops the run, and the same program without it runs through."""

import subprocess

import numpy as np
import pytest
from launch import built_emulator
from machine_code import packet, run_kernel, run_on_host, run_packets

FAULT_STATUS = 70
THREADS = 256
SHADER = f"""#version 460
#extension GL_KHR_shader_subgroup_shuffle : require
layout(local_size_x = {THREADS}) in;
layout(push_constant) uniform Step {{ uint dispatch; }};
layout(binding = 0) buffer Data {{ uint data[]; }};
shared uint tile[{THREADS}];
void main() {{
  uint own = gl_LocalInvocationIndex, far = {THREADS - 1} - own;
  BODY
}}
"""
REVERSED = list(range(THREADS))[::-1]


def run_shader(folder, body, steps=("dispatch",)):
    (folder / "shader.comp").write_text(SHADER.replace("BODY", body))
    run_on_host(folder, "glslc", "--target-env=vulkan1.3", "shader.comp", "-o", "shader.spv")
    return subprocess.run(
        [built_emulator() / "run_shader", folder / "shader.spv", *steps], capture_output=True, text=True
    )


def output_of(done):
    assert done.returncode == 0, done.stderr
    return [int(word) for word in done.stdout.split()]


def assert_stopped(done, cause):
    assert done.returncode == FAULT_STATUS and f"emulator: {cause}" in done.stderr, done.stderr


def test_a_right_exchange_through_shared_memory(radeon, tmp_path):
    body = "tile[own] = own; barrier(); uint got = tile[far]; barrier(); tile[own] = got; barrier();"
    assert output_of(run_shader(tmp_path, body + "data[own] = tile[own ^ 1];"))[:THREADS] == [
        REVERSED[i ^ 1] for i in range(THREADS)
    ]


def test_unwritten_padding_may_be_read_and_dropped(radeon, tmp_path):
    body = (
        "if (own < 200) tile[own] = own; barrier(); data[own] += 1 + (tile[own] & (own < 200 ? ~dispatch : dispatch));"
    )
    assert output_of(run_shader(tmp_path, body))[:THREADS] == [1 + own * (own < 200) for own in range(THREADS)]


def test_waves_may_share_an_atomic_counter(radeon, tmp_path):
    body = "if (own == 0) tile[0] = 0; barrier(); if (own % 3 == 0) data[atomicAdd(tile[0], 1)] = own + 1;"
    assert sorted(filter(None, output_of(run_shader(tmp_path, body)))) == list(range(1, THREADS + 1, 3))


def test_a_shuffle_across_a_wave_of_64(radeon, tmp_path):
    found = output_of(run_shader(tmp_path, "data[own] = subgroupShuffle(own, far * 5 % 64);"))
    assert found[:THREADS] == [own // 64 * 64 + far * 5 % 64 for own, far in enumerate(REVERSED)]


@pytest.mark.parametrize(
    ("body", "hazard"),
    [
        ("if (own != 77) tile[own] = own; barrier(); data[own] = tile[far];", "unwritten"),
        ("tile[own] = 0; barrier(); tile[own] = own + 1; data[own] = tile[own / 2];", "race"),
        (
            "tile[own] = 0; barrier(); uint got = tile[own | 128]; tile[own] = own + 1; barrier();"
            "data[got] = tile[far];",
            "race",
        ),
        ("tile[own % 64] = own; barrier(); data[own] = tile[far % 64];", "race"),
    ],
    ids=["unwritten", "read-after-write", "write-after-read", "write-after-write"],
)
def test_misuse_of_shared_memory(radeon, body, hazard, tmp_path):
    assert_stopped(run_shader(tmp_path, body), hazard)


def test_a_missing_barrier_between_dispatches(radeon, tmp_path):
    body = f"if (dispatch == 0) data[own] = own; else data[{THREADS} + own] = data[far + OFFSET];"
    reading, apart = body.replace("OFFSET", "0"), body.replace("OFFSET", str(2 * THREADS))
    assert_stopped(run_shader(tmp_path, reading, ["dispatch", "dispatch"]), "barrier")
    assert (
        output_of(run_shader(tmp_path, reading, ["dispatch", "barrier", "dispatch"]))[THREADS : 2 * THREADS] == REVERSED
    )
    assert output_of(run_shader(tmp_path, apart, ["dispatch", "dispatch"]))[:THREADS] == REVERSED[::-1]


# Two loads, the name of their counter before and on RDNA4, and a use of the second.
LOADS = {
    "vector": ("global_load_dword v1, v0, s[0:1]\nglobal_load_dword v2, v0, s[0:1]", "vmcnt", "loadcnt", "v2"),
    "shared": ("ds_write_b32 v0, v0\nds_read_b32 v1, v0\nds_read_b32 v2, v0", "lgkmcnt", "dscnt", "v2"),
    "scalar": ("s_load_dword s10, s[0:1], 0\ns_load_dword s11, s[0:1], 4", "lgkmcnt", "kmcnt", "s11"),
}


@pytest.mark.parametrize("kind", LOADS)
def test_a_wait_that_is_one_load_short(radeon, kind, tmp_path):
    loads, counter, newer_counter, register = LOADS[kind]

    def run(left):
        wait = f"s_wait_{newer_counter} {left}" if radeon.generation >= 12 else f"s_waitcnt {counter}({left})"
        text = f"v_lshlrev_b32 v0, 2, v0\n{loads}\n{wait}\nv_mov_b32 v3, {register}"
        return run_kernel(tmp_path, radeon.gpu, text, np.zeros(32, np.uint32))

    assert_stopped(run(1), "wait")
    assert run(0).returncode == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("v_cubeid_f32 v1, v0, v0, v0", "unknown instruction"),
        (".long 0xffffffff", "unknown instruction"),
        ("v_mov_b32 v0, 0x100000\nglobal_load_dword v1, v0, s[0:1]", "page fault"),
    ],
    ids=["not-emulated", "no-instruction", "stray-address"],
)
def test_what_cannot_run(radeon, text, cause, tmp_path):
    assert_stopped(run_kernel(tmp_path, radeon.gpu, text, np.zeros(32, np.uint32)), cause)


def test_an_unknown_packet(radeon, tmp_path):
    draw = 0x2D
    assert_stopped(run_packets(tmp_path, packet(draw, 3, 2)), "unknown packet")
