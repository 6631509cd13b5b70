import inspect
from typing import get_type_hints

import pytest

import hostwise
import hostwise_backoff
from hostwise._settings.crawl_options import CrawlOptions, GivenOptions

PUBLIC = {name: getattr(package, name) for package in (hostwise, hostwise_backoff) for name in package.__all__}


def undocumented(name, value):
    # A dataclass without a docstring is given its signature as one.
    if not value.__doc__ or value.__doc__.startswith(f"{name}("):
        yield name
    for member, attribute in vars(value).items() if inspect.isclass(value) else ():
        is_inherited = any(hasattr(base, member) for base in value.__mro__[1:])
        is_code = inspect.isroutine(attribute) or isinstance(attribute, property)
        if is_code and not member.startswith("_") and not is_inherited and not inspect.getdoc(getattr(value, member)):
            yield f"{name}.{member}"


def test_every_public_name_has_a_docstring():
    assert [missing for name, value in PUBLIC.items() for missing in undocumented(name, value)] == []


@pytest.mark.parametrize("option", CrawlOptions.model_fields)
def test_each_crawl_option_is_typed_and_described(option):
    assert get_type_hints(GivenOptions).keys() == CrawlOptions.model_fields.keys()
    assert f"    {option}: " in hostwise.Crawler.crawl.__doc__
