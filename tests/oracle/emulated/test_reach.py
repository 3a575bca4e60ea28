"""The other tests together run every shader that a chip can."""

import re

import pytest
from counts import read_log
from launch import SHADERS

COOPERATIVE_MATRIX_CAPABILITY = re.compile(r"0x00020011,\s*0x00001786")
ONLY_BESIDE_MATRICES = {"delta_output", "round_units"}
ONLY_WITHOUT_MATRICES = {"probe_f32", "probe_int8"}


@pytest.mark.last
def test_every_shader_has_run(radeon, pytestconfig):
    if pytestconfig.option.keyword or pytestconfig.option.file_or_dir:
        pytest.skip("only some of the tests were asked for")
    built = re.findall(r'\{"(\w+)", ', (SHADERS / "embedded_shaders.cpp").read_text())
    on_matrices = {
        name for name in built if COOPERATIVE_MATRIX_CAPABILITY.search((SHADERS / f"{name}.inc").read_text())
    }
    assert on_matrices
    has_matrices = radeon.gpu != "gfx1030" and (radeon.gpu, radeon.mesa) != ("gfx1201", "25.0")
    runnable = set(built) - (ONLY_WITHOUT_MATRICES if has_matrices else on_matrices | ONLY_BESIDE_MATRICES)
    if radeon.mesa == "25.0":
        runnable = {name for name in runnable if "dot2" not in name}
    assert sorted(runnable - {dispatch.kernel for dispatch in read_log(radeon.log)}) == []
