import json

import pytest
from click.testing import CliRunner

from jobmanager.cli.simulate import simulate
from jobmanager.simulation.trace import TraceError, TraceJob, read_trace

HEADER = "job_id,submission_time,duration,num_gpu\n"
TRACE = HEADER + "a,0,7200,4\nb,1,3600,16\nc,2,1800.5,1\n"
JOBS = [TraceJob("a", 0, 7200, 4), TraceJob("b", 1, 3600, 16), TraceJob("c", 2, 1800.5, 1)]


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text(TRACE)
    return path


SAVED_AS = {
    "BOM and CRLF": TRACE.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": TRACE.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": TRACE.replace(",", ";").replace(".", ",").encode(),
    "a title and empty rows": f"Jobs of May,,,\n\n{TRACE},,,\n".encode(),
    "headings as typed": TRACE.replace("job_id", " Job ID ").replace(",4\n", ",4.0\n").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_trace_as_spreadsheets_save_it(trace, form):
    trace.write_bytes(SAVED_AS[form])
    assert read_trace(trace) == JOBS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job_id,duration,num_gpu\n", "no header line names submission_time"),
        (HEADER, "no jobs"),
        (TRACE + "Total,3,12600.5,21\n", "line 5: this looks like a row of totals"),
        (HEADER + "a,0,nan,1\n", "line 2: duration is 'nan'"),
        (HEADER + "a,0,1,1.5\n", "line 2: num_gpu is 1.5"),
        (HEADER + 'a,"1,234",1,1\n', "line 2: submission_time is 1,234, which has two readings"),
        (HEADER + "a,0,1,1\na,0,1,1\n", "line 3: job_id 'a' is used twice"),
    ],
)
def test_a_bad_trace_says_where(trace, text, message):
    trace.write_text(text)
    with pytest.raises(TraceError, match=message):
        read_trace(trace)


def test_figures_schedule_and_plot(trace, tmp_path):
    schedule, plot = tmp_path / "out.csv", tmp_path / "out.png"
    options = [
        "--nodes",
        "2",
        "--time-limits",
        "2",
        "--json",
        "--schedule",
        str(schedule),
        "--plot",
        str(plot),
    ]
    figures = json.loads(CliRunner().invoke(simulate, [str(trace), *options]).stdout)
    assert schedule.read_text().splitlines() == [
        "job_id,start,end,nodes",
        "a,0,7200,0:4",
        "c,2,1802.5,0:1",
        "b,7200,10800,0:8 1:8",
    ]
    assert figures["max_wait_hours"] == 7199 / 3600
    assert figures["utilisation"] == pytest.approx((4 * 7200 + 16 * 3600 + 1800.5) / (16 * 10800))
    assert figures["baselines"]["fifo"]["max_wait_hours"] == 10798 / 3600
    assert figures["baselines"]["skip_blocked"]["mean_wait_hours"] == figures["mean_wait_hours"]
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_job_larger_than_the_cluster_is_left_out_aloud(trace):
    result = CliRunner().invoke(simulate, [str(trace), "--nodes", "1"])
    assert (result.exit_code, "left out 1 of 3 jobs" in result.stderr) == (0, True)
