#!/usr/bin/env bash
# Runs the tests on the onedl fork of mmseg, in an environment of its own. Arguments go to pytest.
VENV=${VENV:-.venv-onedl}
source "$(dirname "$0")/environment.sh"
pip install --quiet onedl-mmsegmentation onedl-mmengine onedl-mmcv -r requirements/runtime.txt -r requirements/dev.txt
pip install --quiet --no-deps --editable .
pytest -n 2 --dist worksteal "$@"
