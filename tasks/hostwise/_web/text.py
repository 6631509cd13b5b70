"""A page as Markdown, and its main text. The libraries are slow to import, so that waits until they are needed."""

from importlib import import_module
from typing import Any

from hostwise._errors import UsageError


def to_markdown(html: str, url: str) -> str:
    """The document without its navigation. Links are made absolute."""
    library = _library("html_to_markdown", "Markdown")
    options = library.ConversionOptions(
        base_url=url,
        extract_metadata=False,
        inline_data_media="alt_text_only",
        exclude_selectors=["[role=navigation]"],
        # Some frameworks wrap the whole page in a form.
        preprocessing=library.PreprocessingOptions(remove_forms=False),
    )
    return str(library.convert(html, options).content or "")


def main_text(html: str, url: str) -> str:
    """The article, without menus, footers and comments. Empty if there is none."""
    return str(_library("trafilatura", "main_text").extract(html, url=url, include_comments=False) or "")


def _library(name: str, feature: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise UsageError(f"{feature} needs the extra `text`: pip install 'hostwise[text]'") from error
