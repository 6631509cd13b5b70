import pytest

from hostwise._web.traps import trap_reason


@pytest.mark.parametrize(
    "target",
    [
        "/",
        "/2020/01/01/",
        "/2001/01/01/01/01/01/",
        "/a/b/a",
        "/tiles/0/0/0/0/0/0.png",
        "/django/django/tree/main/django/django.py",
        "/web/2020/https://h.test/a/b",
        "/?id=1&id=2&id=3&id=4&&&&",
        "/?qty[]=1&qty[]=1&qty[]=1",
        "/?next=%252Fa&amp;b=campaign",
        "/?path=/a/a/a/a/a/a/a",
        pytest.param("/?signature=" + "a" * 3000, id="signed"),
    ],
)
def test_an_ordinary_url_is_no_trap(target):
    assert trap_reason("http://h.test" + target) is None


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("/a/a/a/a", "segments repeat"),
        ("/x/a/b/a/b/a/b/y", "segments repeat"),
        ("/page/2/page/2/page/2", "segments repeat"),
        ("/a/b/a/c/a/d/a/e/a", "segments repeat"),
        ("/a//////b", "segments repeat"),
        ("".join(f"/{number}" for number in range(40)), "deep"),
        ("/?sort=up&sort=up&sort=up", "parameter repeats"),
        ("/?" + "&".join(f"page={number}" for number in range(50)), "parameter repeats"),
        ("/?a=1&amp;amp;amp;amp;b=2", "escaped"),
        ("/login?next=%25252525252F", "escaped"),
        pytest.param("/" + "a" * 5000, "longer", id="long"),
    ],
)
def test_a_trap_is_named(target, reason):
    assert reason in trap_reason("http://h.test" + target)
