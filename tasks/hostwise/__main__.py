"""`hostwise` and `python -m hostwise`."""

import gc


def main() -> None:
    # Imports make many objects and no garbage. Collecting meanwhile takes a fifth of the start-up.
    gc.disable()
    from hostwise._cli.main import run

    gc.freeze()
    gc.enable()
    raise SystemExit(run())


if __name__ == "__main__":
    main()
