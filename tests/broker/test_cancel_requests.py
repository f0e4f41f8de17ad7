from wakeline.v1.worker_pb2 import OUTCOME_KIND_CANCELLED, OUTCOME_KIND_FAILED


def test_a_request_to_stop_is_in_the_timeline_after_its_claim_and_not_in_the_feed(
    store_url, start_quick_broker, connect, make_app
):
    broker = start_quick_broker(store_url, lease=60)
    app, client = make_app(broker.address), connect(broker.address)
    worker, job_id = client.worker("work"), client.enqueue("work")
    asked, expected = ["claimed", "cancel_requested"], ["enqueued"]

    for outcome in (OUTCOME_KIND_CANCELLED, OUTCOME_KIND_FAILED, None):
        [lease] = worker.claim()
        client.cancel(job_id)
        client.cancel(job_id)
        assert client.reasons(job_id) == [*expected, *asked]
        if outcome:
            worker.finish(lease, outcome)
            app.admin.requeue([job_id])
            expected += [*asked, "cancelled", "requeued"]
    worker.finish(lease)
    assert client.reasons(job_id) == [*expected, *asked, "succeeded"]
    assert "cancel_requested" not in [each.reason for each in client.feed()]
