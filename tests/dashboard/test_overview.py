"""Which queue is behind, and are its workers alive?"""

import re

from harness import eventually


def workers_by_queue(page):
    rows = re.findall(r'<tr id="queue-(.*?)".*?class="number workers">(.*?)</td>', page, re.S)
    return {queue: int(re.sub(r"<.*?>", "", cell)) for queue, cell in rows}


def test_the_queues_furthest_behind_come_first_with_their_live_workers(
    served, visit, work, make_app
):
    app, visitor = served.app, visit(served.url)
    producer = make_app(served.address)
    later, orphan = (producer.job(name)(lambda: None) for name in ("later", "orphan"))
    producer.enqueue_many(later.using(queue=f"a{n}", delay=3600).call() for n in range(30))
    for queue in "zxy":
        orphan.using(queue=queue).enqueue()
    taken = app.job("taken", queue="b")(lambda: None)
    app.admin.pause_queue("b")
    taken.enqueue()
    work(app)
    work(app)

    eventually(lambda: "Workers<b>2</b>" in visitor.get("/").text)
    page = visitor.get("/").text
    assert list(workers_by_queue(page).items())[:4] == [("z", 0), ("x", 0), ("y", 0), ("b", 2)]
    assert "24 more queues" in page
    assert re.findall(r'<tr id="queue-(\w+)" class="stranded', page) == ["z", "x", "y"]
    assert "No worker takes orphan from the queue z." in page


def test_a_token_for_one_queue_sees_the_workers_that_serve_it_and_nothing_of_other_queues(
    guard, visit, work, make_app
):
    served = guard(narrow=(["view"], ["mine"]), elsewhere=(["work"], ["theirs"]))
    apps = {token: make_app(served.address, token=token) for token in ("narrow", "elsewhere")}
    own = served.app.job("own", queue="mine")(lambda: None)
    for app in (served.app, apps["elsewhere"]):
        app.job("secret", queue="theirs")(lambda: None)
        work(app)
    own.enqueue().result(60)
    eventually(lambda: len(list(served.app.admin.workers())) == 2)

    [worker] = apps["narrow"].admin.workers()
    assert worker.id.startswith("root/")
    visitor = visit(served.url, "narrow")
    pages = {path: visitor.get(path).text for path in ("/", "/queues", "/workers")}
    assert "Workers<b>1</b>" in pages["/"]
    assert workers_by_queue(pages["/queues"]) == {"mine": 1}
    assert worker.id in pages["/workers"]
    assert not re.search(
        "No worker|secret|theirs|elsewhere", "".join([*pages.values(), repr(worker)])
    )
