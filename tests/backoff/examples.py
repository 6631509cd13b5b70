"""The examples of docs/how-to/share-the-pace.md, as one program."""

import re
from pathlib import Path

_PAGE = Path(__file__).parents[2] / "docs/how-to/share-the-pace.md"


def examples(*, with_celery):
    blocks = re.findall(r"^```python\n(.*?)^```", _PAGE.read_text(), re.MULTILINE | re.DOTALL)
    return "\n".join(block for block in blocks if with_celery or "@app.task" not in block)


def run_examples(redis_url, monkeypatch):
    """Returns the names that the examples without Celery define."""
    monkeypatch.setenv("REDIS_URL", redis_url)
    names = {}
    exec(examples(with_celery=False), names)
    return names
