import pytest

from reconciler.draining.activity import Activity, Meter
from reconciler.draining.metrics import read_page

OWN = {"/healthz", "/metrics"}


@pytest.mark.parametrize(
    ("page", "in_flight"),
    [
        (
            'vllm:num_requests_running{engine="0"} 2.0\nvllm:num_requests_running{engine="1"} 1.0\n'
            'vllm:num_requests_waiting{engine="0"} 4.0\nvllm:num_requests_waiting_by_reason 4.0',
            7,
        ),
        ("sglang:num_running_reqs 1\r\nsglang:num_queue_reqs 2\r\n", 3),
        ("llamacpp:requests_processing 2\nllamacpp:requests_deferred 1", 3),
        ("tgi_batch_current_size 3\ntgi_queue_size 1", 4),
        ('nv_inference_pending_request_count{model="a"} 5', 5),
        ('http_server_active_requests{http_route="/metrics"} 1\nhttp_server_active_requests 2', 2),
        ('http_requests_in_flight{handler="/healthz"} 1', 0),
        ("# TYPE http_requests_in_flight gauge\n", 0),  # no series before the first request
        ("http_requests_in_flight 1e1 1700000000000", 10),
        ("http_requests_in_flight 9\nvllm:num_requests_running 1", 1),
    ],
)
def test_running_and_queued_requests_count_and_our_own_do_not(page, in_flight):
    reading = read_page(page, OWN)
    assert (bool(reading.metric), reading.in_flight) == (True, in_flight)


@pytest.mark.parametrize("page", ["", "<html>hello</html>", "http_requests_in_flight_max 3"])
def test_a_page_with_no_count_has_no_metric(page):
    assert read_page(page, OWN).metric == ""


def test_the_one_stream_of_a_server_with_no_counter_is_not_taken_for_our_scrape():
    reading = read_page("llamacpp:requests_processing 1\nllamacpp:requests_deferred 0", OWN)
    assert Activity(since=0, meter=Meter.of(reading)).after(reading, now=1).in_flight == 1


def test_a_service_can_name_its_own_metric():
    page = "jobs_open 3\nhttp_requests_in_flight 1"
    assert read_page(page, OWN, "jobs_open").in_flight == 3
    assert read_page(page, OWN, "jobs_shut").metric == ""


@pytest.mark.parametrize("value", ["NaN", "+Inf", "many"])
def test_a_count_that_is_no_number_is_not_taken_for_zero(value):
    with pytest.raises(ValueError, match=r"."):
        read_page(f"http_requests_in_flight {value}", OWN)


def test_answers_are_told_by_their_status():
    series = {'code="200"': 3, 'code="404"': 1, 'code="503"': 4, 'code="500",path="/healthz"': 9}
    page = "\n".join(f"http_requests_total{{{marks}}} {count}" for marks, count in series.items())
    reading = read_page(page, OWN)
    assert (reading.failed, reading.answered) == (4, 8)
