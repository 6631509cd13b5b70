"""`hostwise` and `python -m hostwise`."""

import gc
import warnings


def main() -> None:
    # Imports make many objects and no garbage. Collecting meanwhile takes a fifth of the start-up.
    gc.disable()
    # requests 2.32 predates chardet 7, and works with it.
    warnings.filterwarnings("ignore", r"urllib3 \(.*\) or chardet")
    from hostwise._cli.main import run

    gc.freeze()
    gc.enable()
    raise SystemExit(run())


if __name__ == "__main__":
    main()
