#!/bin/bash
# Install the offline bundle on aarch64 under qemu, compare each method's diagnoses with this
# machine's, and run the core's tests there. Nothing outside a scratch folder changes.
# Usage, on Debian, with the project's environment on PATH:
#   aarch64.sh [bookworm|trixie [PYTEST ARGUMENTS]]
# Set VITALGATE_CACHE to a folder to reuse the trained models.
set -euo pipefail

SUITE=${1:-bookworm}
case $SUITE in
bookworm) PYTHON=3.11 CPU=cortex-a72 ;; # a Pi 4
trixie) PYTHON=3.13 CPU=cortex-a76 ;;   # a Pi 5
*) echo "The system is bookworm or trixie, not $SUITE." >&2 && exit 2 ;;
esac
# The tests that are left out need `train` or `predict`, which a gateway's install lacks.
(($# > 1)) || set -- "$SUITE" tests/edge/{core,model,payloads,signal,storage} \
    --ignore tests/edge/model/test_drift.py \
    -k "not test_a_model_of_each_kind_answers_as_it_did_in_its_release"
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
models=${VITALGATE_CACHE:-$scratch}/models
root=$scratch/root

# unpack FOLDER SUITE ARCHITECTURE PACKAGE...
unpack() {
    local apt=$1.apt deb
    mkdir -p "$1" "$apt"/{lists,cache/archives}/partial "$apt/none"
    touch "$apt/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $2 main" >"$apt/sources.list"
    local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status"
        -o "Dir::Cache=$apt/cache" -o "Dir::Etc::SourceList=$apt/sources.list"
        -o "Dir::Etc::SourceParts=$apt/none" -o "APT::Architecture=$3" -o "APT::Architectures=$3"
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends "${@:4}"
    for deb in "$apt"/cache/archives/*.deb; do dpkg-deb -x "$deb" "$1"; done
}

unpack "$root" "$SUITE" arm64 "python$PYTHON" libstdc++6 tzdata
[[ -e $root/lib ]] || ln -s usr/lib "$root/lib"
# Trixie's qemu is static, and gives onnxruntime the Arm /proc/cpuinfo without which it crashes.
unpack "$scratch/qemu" trixie "$(dpkg --print-architecture)" qemu-user

# With -0, sys.executable is this wrapper, so that tests can start the daemon.
python=$root/usr/bin/python-arm
cat >"$python" <<END
#!/bin/sh
export PYTHONPATH=$scratch/site PYTHONNOUSERSITE=1
exec $scratch/qemu/usr/bin/qemu-aarch64 -cpu $CPU -L $root -0 "\$0" $root/usr/bin/python$PYTHON "\$@"
END
chmod +x "$python"

tar -xf "$(deploy/bundle.sh "$scratch" aarch64)" -C "$scratch"
wheels=$scratch/vitalgate/wheels
"$python" "$(echo "$wheels"/pip-*.whl)/pip" --isolated install --quiet --no-compile \
    --target "$scratch/site" --no-index --find-links "$wheels" vitalgate

[[ -d $models ]] || python3 -m tests.deploy.same_diagnoses record "$models"
"$python" -m tests.deploy.same_diagnoses compare "$models"

# Only now, so that the comparison has shown the bundle to be complete.
python3 -m pip install --quiet --no-compile --target "$scratch/tools" --only-binary :all: \
    --python-version "$PYTHON" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --constraint constraints.txt cbor2 hypothesis jsonschema-rs onnx pytest scipy
sed -i "s|PYTHONPATH=[^ ]*|&:$scratch/tools|" "$python"
"$python" -m pytest -q -p no:cacheprovider "${@:2}"
