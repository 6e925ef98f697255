# Sourced by the other scripts. INFINIOP_VENV names another environment than ./.venv.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONPATH="$ROOT/python:$ROOT/scripts:$ROOT/examples:$ROOT"

die() {
    echo "${0##*/}: $*" >&2
    exit 2
}

# use_extras [EXTRA...]: puts on PATH an environment that can build and import the package and
# holds these extras of pyproject.toml.
use_extras() {
    local venv=${INFINIOP_VENV:-$ROOT/.venv} python=${PYTHON:-python3} requirements stamp
    local install=("$venv/bin/pip" install)
    if [ ! -x "$venv/bin/pip" ]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "infiniop needs Python 3.11 or later; set PYTHON to one" >&2
            return 1
        fi
        echo "Creating $venv" >&2
        # The interpreter's own pip, if it has one, fills an environment in less time than venv
        # takes to put pip there.
        if "$python" -c 'import pip; assert pip.__version__ >= "22.3"' 2>/dev/null; then
            "$python" -m venv --without-pip "$venv"
            install=("$python" -m pip --python "$venv" install pip)
        else
            "$python" -m venv "$venv"
        fi
    fi

    requirements=$("$venv/bin/python" -S - "$ROOT/pyproject.toml" "$@" <<'EOF'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    config = tomllib.load(file)
for name in config["build-system"]["requires"] + config["project"]["dependencies"]:
    if not name.startswith("hatchling"):  # only a wheel needs it
        print(name)
for extra in sys.argv[2:]:
    print(*config["project"]["optional-dependencies"][extra], sep="\n")
EOF
    )
    stamp="$venv/installed-$(cksum <<<"$requirements" | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing $(grep -o '^[A-Za-z0-9_-]*' <<<"$requirements" | sort -u | xargs)" >&2
        # Python compiles what is imported, which is a small part of what is installed.
        "${install[@]}" --quiet --disable-pip-version-check --no-compile -r /dev/stdin \
            <<<"$requirements" >&2
        touch "$stamp"
    fi
    export PATH="$venv/bin:$PATH"
}

# use_llama_cpp: points INFINIOP_LLAMA_CPP at conda-forge's build, unless it is set.
use_llama_cpp() {
    [ -z "${INFINIOP_LLAMA_CPP:-}" ] || return 0
    local release=9222
    local prefix=${INFINIOP_VENV:-$ROOT/.venv}/llama.cpp-$release
    if [ ! -x "$prefix/bin/llama-server" ]; then
        command -v micromamba >/dev/null ||
            die "install micromamba, or set INFINIOP_LLAMA_CPP to a folder of llama.cpp's programs"
        echo "Installing llama.cpp" >&2
        micromamba create --yes --quiet --prefix "$prefix" -c conda-forge "llama.cpp=$release" >&2
    fi
    export INFINIOP_LLAMA_CPP=$prefix/bin
}
