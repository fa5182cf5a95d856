#!/usr/bin/env bash
# Runs the tests on each stack, in an environment of its own. Usage: test_stacks.sh [default|onedl|oldest|3.12]...
set -uo pipefail
cd "$(dirname "$0")/.."

# Installs the arguments in place of the package's own requirements.
beside() {
    source tools/environment.sh
    pip install --quiet "$@" --requirement requirements/dev.txt
    pip install --quiet --no-deps --editable .
    pytest -n 2 --dist worksteal
}

run() {
    export VENV=.venv-$1
    case $1 in
    default) VENV=.venv tools/run_tests.sh ;;
    onedl) beside onedl-mmsegmentation onedl-mmengine onedl-mmcv --requirement requirements/runtime.txt ;;
    oldest) beside --requirement requirements/openmmlab.txt $(sed 's/#.*//; s/>=/==/' requirements/runtime.txt) ;;
    *) PYTHON=python$1 tools/run_tests.sh ;;
    esac
}

failed=()
for stack in ${@:-default onedl oldest 3.12}; do
    echo "Stack: $stack"
    (run "$stack")
    [ $? = 0 ] || failed+=("$stack")
done
[ ${#failed[@]} = 0 ] || { echo "Failed: ${failed[*]}" >&2; exit 1; }
