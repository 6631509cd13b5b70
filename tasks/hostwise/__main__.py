"""`hostwise` and `python -m hostwise`."""


def main() -> None:
    from hostwise._cli.main import run

    raise SystemExit(run())


if __name__ == "__main__":
    main()
