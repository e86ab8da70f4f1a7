import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_tui.base.text import printable
from gpu_tui.nodes.nvidia import Gpu, parse_gpus
from gpu_tui.nodes.transport import NodeFault
from tests.sshd import L40S

UNKNOWNS = ["[N/A]", "N/A", "[Not Supported]", "[Insufficient Permissions]", "", "nan", "inf", "-1"]
cells = st.one_of(
    st.sampled_from([*UNKNOWNS, "0", "100", "101", "9" * 400, "²", "\x1b[2J"]), st.text()
)


def test_a_row():
    assert parse_gpus(L40S) == (
        Gpu(0, "NVIDIA L40S", "GPU-0000", "595.80", 9, 1235, 46068, 54, 110.23, 350, None),
    )


def test_a_busy_mig_gpu_has_unknown_use():
    row = (
        "0, GPU-0000, NVIDIA H100 80GB HBM3, 590.48.01, [N/A], 11125, 81559, 53, 433, 700, Enabled"
    )
    (gpu,) = parse_gpus(row)
    assert (gpu.utilization, gpu.memory_used, gpu.mig) == (None, 11125, True)


@pytest.mark.parametrize("text", UNKNOWNS)
def test_what_is_not_a_number_is_unknown(text):
    (gpu,) = parse_gpus(f"0, GPU-0, L4, 580.1, {', '.join([text] * 7)}")
    assert gpu == Gpu(0, "L4", "GPU-0", "580.1")


def test_warnings_and_repeats_are_not_gpus():
    output = f"WARNING: infoROM is corrupted\n{L40S}{L40S}1{L40S[1:]}"
    assert [gpu.index for gpu in parse_gpus(output)] == [0, 1]


def test_rows_from_a_failed_run_are_shown_but_not_trusted():
    with pytest.raises(NodeFault, match="status 3") as failure:
        parse_gpus(L40S, 3)
    assert failure.value.gpus == parse_gpus(L40S)


def test_an_error_in_the_power_reading_alone_is_no_fault():
    (gpu,) = parse_gpus(L40S.replace("110.23", "[Unknown Error]"))
    assert (gpu.utilization, gpu.power) == (9, None)


@given(
    st.one_of(
        st.text(), st.lists(cells, min_size=9, max_size=13).map(lambda c: ", ".join(["0", *c]))
    ),
    st.one_of(st.just(0), st.integers(0, 255)),
)
def test_any_output_gives_gpus_or_a_fault(output, status):
    try:
        gpus = parse_gpus(output, status)
    except NodeFault as fault:
        assert fault.state != "ready" and fault.hint and printable(str(fault)) == str(fault)
    else:
        assert gpus and all(printable(gpu.name) == gpu.name for gpu in gpus)
        assert all(gpu.utilization is None or 0 <= gpu.utilization <= 100 for gpu in gpus)


@given(st.lists(st.one_of(st.none(), st.integers(0, 100)), min_size=1, max_size=8))
def test_use_is_read_back(uses):
    rows = [
        f"{index}, GPU-0, L4, 580, {'[N/A]' if use is None else use}, 1, 2, 3, 4, 5, Disabled"
        for index, use in enumerate(uses)
    ]
    assert [gpu.utilization for gpu in parse_gpus("\r\n".join(rows))] == uses
