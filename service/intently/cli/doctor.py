"""`intently doctor`."""

from typer import Exit

from intently.cli import options


def doctor(
    redis: options.Redis = None, device: options.Device = None, home: options.Home = None
) -> None:
    """Check the installation, the home and Redis, and say how to mend what is wrong."""
    from intently.config.settings import Settings
    from intently.doctor import run_checks

    findings = list(run_checks(Settings.load(redis=redis, device=device, home=home)))
    for name, passed, text in findings:
        print(f"{'ok' if passed else 'PROBLEM':<8}{name}: {text}")
    if not all(passed for _, passed, _ in findings):
        raise Exit(1)
