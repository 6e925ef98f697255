# Sourced by the other scripts. INFINIOP_VENV names another environment than ./.venv.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONPATH="$ROOT/python:$ROOT/scripts:$ROOT/examples:$ROOT"
# xmake goes online without the first, refuses root without the second, and colours pipes.
export XMAKE_STATS=false XMAKE_ROOT=y XMAKE_THEME=plain

# use_extras [EXTRA...]: puts on PATH an environment that can build and import the package and
# holds these extras of pyproject.toml.
use_extras() {
    local venv=${INFINIOP_VENV:-$ROOT/.venv} python=${PYTHON:-python3} requirements stamp
    if [ ! -x "$venv/bin/pip" ]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "infiniop needs Python 3.11 or later; set PYTHON to one" >&2
            return 1
        fi
        "$python" -m venv "$venv"
    fi
    export PATH="$venv/bin:$PATH"

    requirements=$(python - "$ROOT/pyproject.toml" "$@" <<'EOF'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    config = tomllib.load(file)
print(*config["build-system"]["requires"], *config["project"]["dependencies"], sep="\n")
for extra in sys.argv[2:]:
    print(*config["project"]["optional-dependencies"][extra], sep="\n")
EOF
    )
    stamp="$venv/installed-$(cksum <<<"$requirements" | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing Python packages into $venv" >&2
        pip install --quiet --disable-pip-version-check -r /dev/stdin <<<"$requirements" >&2
        touch "$stamp"
    fi
}
