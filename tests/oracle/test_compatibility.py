"""What worked once keeps working. The stored formats have their samples in tests/compatibility."""

import interface


def test_no_command_flag_route_or_field_is_lost(ridge, tmp_path):
    present = interface.present(ridge, tmp_path)
    lost = {part: names - present.get(part, set()) for part, names in interface.recorded().items()}
    assert not {part: names for part, names in lost.items() if names}
