from tta_ros.cli.main import main

main(prog_name="tta-ros")
