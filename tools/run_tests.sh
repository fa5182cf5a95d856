#!/usr/bin/env bash
# Installs the package and its test tools, and runs the tests. Arguments go to pytest.
source "$(dirname "$0")/environment.sh"
pip install --quiet --editable '.[dev]'
python -c 'import pydensecrf.densecrf' 2>/dev/null || tools/install_pydensecrf.sh ||
    echo "pydensecrf needs a C++ compiler. The comparisons with it can't run."
pytest -n 2 --dist worksteal "$@"
