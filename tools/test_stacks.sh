#!/usr/bin/env bash
# Runs the tests on each supported stack, in an environment of its own. Usage: test_stacks.sh [default|onedl|3.12]...
set -euo pipefail
cd "$(dirname "$0")/.."

onedl() {
    VENV=.venv-onedl source tools/environment.sh
    # The fork would overwrite an upstream install, so upstream is left out of the requirements.
    python - >.venv-onedl/requirements.txt <<'PYTHON'
import configparser
setup = configparser.ConfigParser()
setup.read("setup.cfg")
lines = (setup["options"]["install_requires"] + "".join(setup["options.extras_require"].values())).splitlines()
print(*(line for line in lines if not line.startswith("mm")), sep="\n")
PYTHON
    pip install --quiet onedl-mmsegmentation onedl-mmengine onedl-mmcv --requirement .venv-onedl/requirements.txt
    pip install --quiet --no-deps --editable .
    pytest -n 2 --dist worksteal
}

for stack in ${@:-default onedl 3.12}; do
    case $stack in
    default) tools/run_tests.sh ;;
    onedl) (onedl) ;;
    *) PYTHON=python$stack VENV=.venv-$stack tools/run_tests.sh ;;
    esac
done
