"""A building block for regular expressions that scan whole documents."""


def repeated(*choices: str) -> str:
    """A pattern for any run of the choices, which keeps no state to backtrack into."""
    # Before Python 3.11.5 a possessive loop stays where its last choice failed, so that choice must consume nothing.
    return f"(?:{'|'.join(choices)}|(?!))*+"
