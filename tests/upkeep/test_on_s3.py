"""Where S3 differs from a folder: objects are uploaded whole, and are listed, measured, missed and deleted its way."""

import pytest

from tests.support.s3 import s3_bucket
from tests.upkeep import test_erasing as erasing
from tests.upkeep import test_expiry as expiry
from tests.upkeep import test_healing as healing
from tests.upkeep import test_item_files as item_files
from tests.upkeep import test_metering as metering
from tests.upkeep import test_versions as versions
from tests.upkeep.conftest import fleet_with

crawl, web, echoing = healing.crawl, healing.web, item_files.echoing


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    s3 = s3_bucket()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3.environment.items():
            patch.setenv(name, value)
        storage = {"url": f"s3://{s3.bucket}/out", "endpoint": s3.endpoint}
        with fleet_with(tmp_path_factory.mktemp("fleet"), storage, s3.environment) as fleet:
            yield fleet


test_erasing = erasing.test_no_byte_of_it_is_left_and_its_neighbour_is_whole
test_an_upload_after_erasing = erasing.test_an_answer_that_was_on_its_way_leaves_nothing
test_a_confirmed_page = expiry.test_a_page_that_visits_confirm_outlives_its_file_and_is_never_fetched_in_full_again
test_a_refresh_of_a_lost_object = healing.test_a_refresh_sends_no_validators_for_it_and_finds_no_change
test_a_handler_on_a_lost_object = healing.test_a_handler_does_not_fail_on_it
test_doctor_on_a_lost_object = healing.test_doctor_names_its_file
test_a_watch_on_a_lost_object = healing.test_a_watch_goes_on_when_its_files_are_removed_by_hand
test_a_lost_version = versions.test_a_version_whose_record_is_gone_has_expired_and_a_failure_has_no_body
test_merging_items = item_files.test_workers_merge_them_under_an_open_reader
test_metering = metering.test_each_crawl_on_a_host_has_its_own_count


def test_expiry(fleet, site):
    expiry.test_results_pages_items_and_changes_go(fleet, site, is_compacted=True)


def test_an_erase_that_is_cut_short(fleet, site, monkeypatch):
    erasing.test_an_erase_that_is_cut_short_is_finished(fleet, site, monkeypatch, finisher="a worker")
