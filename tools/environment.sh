# Sourced by the other scripts: goes to the repository's root, and enters a virtual environment there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv=${VENV:-.venv}
version=$(<.python-version)

has_version() { [[ $("$1" --version 2>/dev/null) == "Python $version."* ]]; }

find_python() {
    for python in "${PYTHON:-}" $(type -aP "python$version" python3) "$(uv python find "$version" 2>/dev/null)"; do
        if has_version "$python"; then return; fi
    done
    echo "error: mmseg_svl needs Python $version. Get it with 'uv python install $version', with" \
        "'pyenv install $version' or from python.org. If it is not on the path, name it in PYTHON." >&2
    exit 1
}

if ! { [ -f "$venv/bin/activate" ] && has_version "$venv/bin/python"; }; then
    find_python
    if [ -f "$venv/pyvenv.cfg" ]; then
        echo "Replacing $venv, which is not a working environment of Python $version."
        rm -r "$venv"
    fi
    "$python" -m venv "$venv"
fi
source "$venv/bin/activate"
export PYTHON=python
