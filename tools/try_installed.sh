#!/usr/bin/env bash
# Tries the flemme_pc of the Python on the PATH, away from the checkout: `info`, a short demo, and then the
# given tests, such as tests/points. Tests of the emulator build from the checkout, so they are left out.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python -c '
import pathlib, sys, flemme_pc
folder = pathlib.Path(flemme_pc.__file__).parent
assert folder.is_relative_to(sys.prefix) and (folder / "py.typed").exists(), folder'
flemme-pc info
flemme-pc demo --steps 20
if (($#)); then
  pytest -q -k "not emulat" "${@/#/$checkout/}"
fi
