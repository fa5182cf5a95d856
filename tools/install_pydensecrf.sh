#!/usr/bin/env bash
# Installs pydensecrf, the optional reference CRF, into the active environment. It needs a C++ compiler.
set -euo pipefail
# Its own build asks for Cython 0.29, whose output no longer compiles.
"${PYTHON:-python}" -m pip install --quiet --upgrade cython setuptools wheel
"${PYTHON:-python}" -m pip install --quiet --no-build-isolation pydensecrf2==1.1
