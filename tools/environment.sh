# Sourced by the other scripts: goes to the repository's root, and enters a virtual environment there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${VENV:-.venv}
[ -f "$venv/bin/activate" ] || "${PYTHON:-python3}" -m venv "$venv"
source "$venv/bin/activate"
export PYTHON=python
