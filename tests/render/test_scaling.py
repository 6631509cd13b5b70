"""The render stage in a worker of its own, as compose/ runs it."""

from tests.monitor.serving import flower_in
from tests.render.pages import app
from tests.support.fleet import finish
from tests.support.processes import eventually
from tests.support.programs import require_program


def test_the_stage_follows_its_demand_and_shows_in_flower(new_fleet, site):
    require_program("chromium")
    fleet = new_fleet(workers=0, render={"quiet": "300ms"}, stage={"render": {"concurrency": 2}})
    fleet.start_worker("--stage", "fetch")
    crawl = fleet.crawl(render="always")
    crawl.enqueue(site({"*": app("show('built')")}).urls(6))

    def slots():
        return [worker.slots for worker in fleet.state.fleet.roll_call()[0] if "render" in worker.stages]

    with flower_in(fleet.folder) as flower:
        eventually(lambda: flower.metrics()["hostwise_demand", "render"] == 6)
        assert "no worker" in flower.get("/crawls").text

        fleet.start_worker("--stage", "render")
        eventually(lambda: slots() == [2], timeout=90)
        finish(crawl)
        assert [page.rendered for page in crawl.pages()] == [True] * 6
        eventually(
            lambda: any(task["args"] == "render" and "handled" in str(task["result"]) for task in flower.tasks())
        )
        assert flower.metrics()["hostwise_demand", "render"] == 0
    fleet.cli("doctor", "--this-machine")
    eventually(lambda: slots() == [1], timeout=60)
