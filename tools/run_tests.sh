#!/usr/bin/env bash
# Installs the package and its test tools, and runs the tests. Arguments go to pytest.
source "$(dirname "$0")/environment.sh"
pip install --quiet --editable '.[dev]'
pip install --quiet pydensecrf2==1.1 || echo "pydensecrf2 needs a C++ compiler. The tests against it will be skipped."
pytest -n 2 --dist worksteal "$@"
