#!/bin/bash
# Pack the installer with every wheel that it needs, for a gateway with no internet.
# Usage: bundle.sh [FOLDER [aarch64|x86_64]]. Prints the archive's path.
set -euo pipefail

SOURCE=$(dirname "$(dirname "$(readlink -f "$0")")")
FOLDER=${1:-$SOURCE/dist}
MACHINE=${2:-aarch64}
# Those of Debian 12 and 13, and so of Raspberry Pi OS Bookworm and Trixie.
PYTHONS=(3.11 3.13)
OLDEST_GLIBC_MINOR=36

if [[ ! $MACHINE =~ ^(aarch64|x86_64)$ || $FOLDER == -* ]]; then
    echo "Usage: bundle.sh [FOLDER [aarch64|x86_64]]" >&2
    exit 2
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
wheels=$scratch/vitalgate/wheels

python3 -m pip wheel --quiet --no-deps --wheel-dir "$wheels" "$SOURCE"
ours=$(echo "$wheels"/vitalgate-*.whl)
platforms=(--platform "manylinux2014_$MACHINE")
for ((minor = OLDEST_GLIBC_MINOR; minor >= 17; minor--)); do
    platforms+=(--platform "manylinux_2_${minor}_$MACHINE")
done
for python in "${PYTHONS[@]}"; do
    python3 -m pip download --quiet --dest "$wheels" --only-binary :all: --implementation cp \
        --python-version "$python" "${platforms[@]}" --constraint "$SOURCE/constraints.txt" "$ours" pip
done
(cd "$wheels" && sha256sum -- *.whl >SHA256SUMS)

mkdir -p "$FOLDER" "$scratch/vitalgate/deploy"
cp -r "$SOURCE"/deploy/{install.sh,gateway.toml,vitalgate.service,mosquitto} "$scratch/vitalgate/deploy"
cp "$SOURCE/LICENSE" "$scratch/vitalgate"
archive=$FOLDER/vitalgate-$(basename "$ours" | cut -d- -f2)-$MACHINE.tar
tar --create --file "$archive" --directory "$scratch" --owner 0 --group 0 --mode go=rX vitalgate
echo "$archive"
