"""The tta-ros command. It imports nothing until Ctrl-C can be caught."""


def main() -> None:
    try:
        from tta_ros.cli.main import main as commands
        from tta_ros.threads import shorten_spinning

        shorten_spinning()
        commands(prog_name="tta-ros")
    except KeyboardInterrupt:
        raise SystemExit("Aborted!") from None


if __name__ == "__main__":
    main()
