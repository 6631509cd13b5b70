import pytest

from hostwise._lists.listed import BadLine
from hostwise._lists.url_lists import read_url_list


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")

    def saved(content, name="list"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(folder / name)

    return saved


@pytest.fixture(scope="module")
def entries(saved):
    return lambda *arguments, **options: list(read_url_list(saved(*arguments), **options))


@pytest.fixture(scope="module")
def read(entries):
    """Each URL, with its meta if it has any, and the number of each bad line."""

    def brief(entry):
        return entry.line if isinstance(entry, BadLine) else (entry.url, entry.meta) if entry.meta else entry.url

    return lambda *arguments, **options: [brief(entry) for entry in entries(*arguments, **options)]
