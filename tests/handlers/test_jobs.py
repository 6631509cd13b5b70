"""The job queues and the runner, in this process, on a real Redis."""

import os
import time
from types import SimpleNamespace

import pytest
import redis

from hostwise._core.state.deleting import Deletions
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.state import State
from hostwise._errors import StorageError
from hostwise._handlers.jobs import Ending, Jobs
from hostwise._handlers.progress import ProgressTable, Step
from hostwise._handlers.prompts import Prompter
from hostwise._handlers.runner import JobRunner, Postponed, StageTrouble
from hostwise._model.records import Entry, Verdict
from hostwise._settings.model import Settings
from tests.support.redis_server import redis_server

FETCHED = Verdict("fetched", warc=("never read", 0, 1), digest="sha1:")
SETTINGS = {"partitions": 1, "handlers": {"mine": "unused:unused"}, "quarantine": {"failures": 2}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def state(server):
    state = State(Settings(redis=server.url, **SETTINGS))
    yield state
    state.database.redis.flushall()
    state.database.close()


def entry(number):
    return Entry(f"http://shop.test/{number}")


IDS = [entry(number).id for number in range(10)]


def crawl_with_jobs(state, count, name="shop", verdict=FETCHED):
    crawl = state.crawls.open(name, {}).id
    state.frontier.set_aside(crawl, [(entry(number), verdict) for number in range(count)])
    state.fleet.make_known(["mine"])
    add_jobs(state, crawl, range(count))
    return crawl


def add_jobs(state, crawl, numbers):
    """One by one, so that they are due in this order."""
    for number in numbers:
        Jobs(state).add(crawl, "mine", [entry(number)])
        time.sleep(0.001)


def claim(state, most=10, seconds=60):
    return Jobs(state).claim("mine", 0, most=most, seconds=seconds)


def numbers_in(batch):
    return [IDS.index(job.id) for job in batch.jobs]


class Stage:
    """Fails on the pages for which `trouble` gives an exception."""

    name = "mine"

    def __init__(self, state, **policy):
        self.trouble, self.seen = lambda work: None, []
        settings = Settings(policy={"mine": {"delay": 0, **policy}}, **SETTINGS)
        self._runner = JobRunner(self, settings, state)

    def work_off(self):
        while self._runner.work([0], ProgressTable().progress_of(0, "task"), lambda: False) != "nothing to do":
            pass

    def prepare(self, works):
        pass

    def run(self, crawl, work):
        self.seen.append((IDS.index(work.job.id), work.postponements))
        if error := self.trouble(work):
            raise error
        return IDS.index(work.job.id)

    def store(self, crawl, batch, products):
        return [f"place {product}" for product in products]


def strikes(state, count):
    marks = state.marks.read([entry(number) for number in range(count)])
    return ["quarantined" if mark.quarantine else mark.recent_failures for mark in marks]


def test_an_outage_strikes_no_page_however_often_it_fails(state):
    crawl, stage = crawl_with_jobs(state, 5), Stage(state, max_retries=10, continue_on_failure=True)
    stage.trouble = lambda work: IDS.index(work.job.id) > 1 and ConnectionError("the database is down")
    for _ in range(3):
        stage.work_off()
        add_jobs(state, crawl, [2, 3, 4])
    assert (len(stage.seen), state.failures.count(crawl)) == (2 + 3 * 3 * 11, 3)
    stage.trouble = lambda work: None
    stage.work_off()
    assert strikes(state, 5) == [0] * 5


def test_a_page_that_uses_up_its_policy_while_others_get_through_is_struck(state):
    crawl, stage = crawl_with_jobs(state, 5), Stage(state, max_retries=3, continue_on_failure=True)
    stage.trouble = lambda work: IDS.index(work.job.id) == 0 and ValueError()
    stage.work_off()
    assert strikes(state, 2) == [1, 0]
    add_jobs(state, crawl, range(5))
    stage.work_off()
    assert strikes(state, 2) == ["quarantined", 0]


def test_a_stages_own_trouble_is_a_failure_but_no_strike(state):
    crawl, stage = crawl_with_jobs(state, 5), Stage(state, max_retries=3, continue_on_failure=True)
    stage.trouble = lambda work: IDS.index(work.job.id) == 0 and StageTrouble("the browser cannot start")
    stage.work_off()
    assert (strikes(state, 1), state.failures.count(crawl)) == ([0], 1)


def test_a_failure_leaves_nothing_behind_of_a_crawl_that_was_deleted_meanwhile(state):
    crawl, stage = crawl_with_jobs(state, 1), Stage(state, max_retries=0)

    def delete(work):
        Deletions(state).delete(crawl, erase=False)
        return CrawlDeleted()

    stage.trouble = delete
    stage.work_off()
    assert state.database.redis.keys(f"*{crawl}*") == []


def test_a_page_is_not_blamed_when_redis_fails_as_its_products_are_stored(state):
    crawl, stage = crawl_with_jobs(state, 1), Stage(state)

    def fail(*_):
        raise redis.ConnectionError("the server is restarting")

    stage.store = fail
    stage.work_off()
    assert (Jobs(state).tokens_in_use(), state.crawls.counts(crawl).jobs) == (set(), 1)
    assert 0 < Jobs(state).earliest(crawl) <= 5


@pytest.mark.parametrize(("pages", "expected"), [(2, "quarantined"), (6, 0)])
def test_pages_that_all_hang_are_not_quarantined_but_a_few_are(state, pages, expected):
    crawl, stage = crawl_with_jobs(state, pages), Stage(state)

    def die(work):
        state.database.redis.zadd(f"{state.database.prefixes[0]}claims", {f"{crawl}:mine:".encode() + work.job.id: 0})
        Jobs(state).sweep("mine", [0])
        return Postponed(0)

    stage.trouble = die
    stage.work_off()
    assert (strikes(state, pages), state.failures.count(crawl)) == ([expected] * pages, pages)


def test_a_postponement_is_counted_but_is_no_failure(state):
    crawl, stage = crawl_with_jobs(state, 1), Stage(state, max_retries=1)
    troubles = [Postponed(0), Postponed(0), ValueError(), Postponed(3600)]
    stage.trouble = lambda work: troubles.pop(0)
    stage.work_off()
    assert stage.seen == [(0, 0), (0, 1), (0, 2), (0, 0)]
    assert (state.failures.halts(crawl), Jobs(state).earliest(crawl) > 3000) == ([], True)


def test_a_job_whose_result_has_no_page_is_dropped(state):
    crawl, stage = crawl_with_jobs(state, 2, verdict=Verdict("dead")), Stage(state)
    stage.work_off()
    assert (stage.seen, state.crawls.counts(crawl).jobs, state.failures.count(crawl)) == ([], 0, 0)


def test_a_claim_that_is_sent_twice_takes_one_batch(state, monkeypatch):
    crawl_with_jobs(state, 4)
    run = state.database.run
    monkeypatch.setattr(state.database, "run", lambda call: [run(call), run(call)][1])
    assert numbers_in(claim(state, most=2)) == [0, 1]
    assert Jobs(state).sweep("mine", [0])[0] == (2, 2)


def test_after_an_unseen_death_a_batch_goes_singly_and_only_a_lone_page_is_blamed(state):
    crawl = crawl_with_jobs(state, 3)
    frozen = claim(state, seconds=0)
    Jobs(state).sweep("mine", [0])
    [alone] = claim(state, seconds=0).jobs
    assert alone.crashes == 0
    Jobs(state).sweep("mine", [0])
    crashes = {job.id: job.crashes for _ in range(3) for job in claim(state).jobs}
    assert crashes == dict.fromkeys(IDS[:3], 0) | {alone.id: 1}

    Jobs(state).settle(frozen, [Ending(IDS[0], "done", output="late")])
    assert (Jobs(state).outputs(crawl, "mine", 0), state.crawls.counts(crawl).jobs) == ({}, 3)


def test_the_parent_knows_how_far_a_dead_child_was(state):
    crawl_with_jobs(state, 4)
    table, batch = ProgressTable(), claim(state)
    if not (child := os.fork()):
        progress = table.progress_of(0, "dead")
        progress.begin(batch)
        for index, step in enumerate([Step.FINISHED, Step.TO_BE_STORED, Step.RUNNING]):
            progress.note(index, step)
        os._exit(1)
    os.waitpid(child, 0)
    table.progress_of(0, "its successor").begin(batch)
    assert [ending.action for ending in table.take_unfinished("dead")[1]] == ["done", "unbegun", "crashed", "unbegun"]
    assert table.take_unfinished("dead") is None


def test_a_paused_crawls_jobs_wait_for_its_resumption(state):
    crawl = crawl_with_jobs(state, 2)
    state.crawls.set_flags(crawl, {"paused": 1})
    assert (claim(state), state.fleet.measure().demand.get("mine")) == (None, None)
    state.crawls.set_flags(crawl, {"paused": ""})
    assert (state.fleet.measure().demand["mine"], numbers_in(claim(state))) == (2, [0, 1])


def test_a_job_can_be_skipped_before_the_process_that_it_halted_has_put_it_back(state):
    crawl = crawl_with_jobs(state, 1)
    batch = claim(state)
    Jobs(state).remove(crawl, "mine", [entry(0)])
    Jobs(state).settle(batch, [Ending(IDS[0], "later")])
    assert (claim(state), state.crawls.counts(crawl).jobs) == (None, 0)


def test_a_failure_from_before_a_resume_does_not_halt_again(state):
    crawl, stage = crawl_with_jobs(state, 1), Stage(state)

    def fail_while_an_operator_resumes(work):
        stage.trouble = lambda work: None
        time.sleep(0.05)  # our estimate of Redis's clock may be a little ahead
        state.failures.lift_halt(crawl, "mine")
        return ValueError()

    stage.trouble = fail_while_an_operator_resumes
    stage.work_off()
    assert (state.failures.halts(crawl), state.crawls.counts(crawl).jobs, len(stage.seen)) == ([], 0, 2)


def test_products_that_cannot_be_stored_halt_the_stage_and_are_made_again(state):
    crawl, stage = crawl_with_jobs(state, 3), Stage(state)

    def refuse(*arguments):
        raise StorageError("the disk is full")

    stage.store = refuse
    stage.work_off()
    assert ["the disk is full" in halt.error for halt in state.failures.halts(crawl)] == [True]
    del stage.store
    state.failures.lift_halt(crawl, "mine")
    stage.work_off()
    assert sorted(Jobs(state).outputs(crawl, "mine", 0).values()) == ["place 0", "place 1", "place 2"]


def test_a_commit_prompts_an_idle_stage_and_leaves_a_busy_one_to_its_sweep(state, monkeypatch):
    monkeypatch.setattr("hostwise._handlers.prompts.time", SimpleNamespace(monotonic=lambda: 0.0))
    sent = []
    app = SimpleNamespace(send_task=lambda name, arguments, **options: sent.append(arguments))
    worker = SimpleNamespace(app=app, membership=SimpleNamespace(consumers_of=lambda queue: 1))
    prompter = Prompter(worker, Settings(**SETTINGS), Jobs(state))

    def prompted_by(pages):
        sent.clear()
        for _ in range(pages):
            prompter.note(["mine"], 0)
        prompter.work()
        return sent

    assert prompted_by(1) == []
    crawl_with_jobs(state, 1)
    assert prompted_by(2) == [("mine", 0)]
    assert prompted_by(50) == [("mine", 0)]
    prompter.note(["mine"], 0)
    assert not prompter._has_pages.is_set()


def test_sweeping_and_claiming_cost_the_same_with_many_crawls(state):
    redis = state.database.redis

    def commands_with(crawls):
        for number in crawls:
            crawl = crawl_with_jobs(state, 1, name=f"crawl{number}")
            if number % 2:
                state.crawls.set_flags(crawl, {"paused": 1})
        redis.config_resetstat()
        Jobs(state).sweep("mine", [0])
        Jobs(state).settle(claim(state), [Ending(IDS[0], "done")])
        return sum(stats["calls"] for name, stats in redis.info("commandstats").items() if "eval" not in name)

    few = commands_with(range(20))
    assert commands_with(range(20, 500)) <= few


def test_a_job_that_is_asked_for_while_it_runs_runs_once_more(state):
    crawl = crawl_with_jobs(state, 1)
    running = claim(state)
    add_jobs(state, crawl, [0])
    assert claim(state) is None
    Jobs(state).settle(running, [Ending(IDS[0], "done")])
    again = claim(state)
    assert numbers_in(again) == [0]
    Jobs(state).settle(again, [Ending(IDS[0], "done")])
    assert claim(state) is None
