#!/bin/bash
# Run the installer for real, in a bare Debian booted under systemd-nspawn.
# Usage, as root, with the project's environment on PATH: scratch_root.sh [bookworm|trixie]
# Needs debootstrap and systemd-container. Set VITALGATE_CACHE to a folder to reuse the bare system.
set -euo pipefail

SUITE=${1:-bookworm}
cd "$(dirname "$0")/../.."
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
bare=${VITALGATE_CACHE:-$scratch}/$SUITE
root=$scratch/root

if [[ ! -d $bare ]]; then
    debootstrap --variant=minbase --include=systemd,dbus,ca-certificates "$SUITE" "$bare.new" >/dev/null
    mv "$bare.new" "$bare"
fi
cp -a "$bare" "$root"
echo pi >"$root/etc/hostname"
echo "127.0.0.1 localhost pi" >"$root/etc/hosts"
printf '[Manager]\nShowStatus=no\n' >"$root/etc/systemd/system.conf"
# A login prompt would take the console from the scenario.
ln -s /dev/null "$root/etc/systemd/system/console-getty.service"

mkdir -p "$root/test/clone"
cp -r pyproject.toml constraints.txt README.md LICENSE deploy edge export training "$root/test/clone"
cp tests/deploy/inside_root.sh "$root/test"
cp --parents tests/support/{bluez,gadgets}.py tests/deploy/simulated_strap.py "$root/test"
tar -xf "$(deploy/bundle.sh "$scratch" "$(uname -m)")" -C "$root/test"
toy_model() {
    python3 -c "import sys; from tests.support.models import WINDOW, toy_model
sys.stdout.buffer.write(toy_model(window=WINDOW, gain=$1))"
}
toy_model 1.0 >"$root/test/toy.onnx"
toy_model 2.0 >"$root/test/newer.onnx"

cat >"$root/etc/systemd/system/scenario.service" <<END
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=exit
FailureAction=exit
[Service]
Type=oneshot
ExecStart=/test/inside_root.sh booted
TimeoutStartSec=600
StandardOutput=tty
END

container() {
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 systemd-nspawn --quiet --directory "$root" --hostname pi \
        --register=no --keep-unit --link-journal=no --console=read-only "$@"
}
# Only this first step has a network, and it starts no service. It trusts what this machine does.
container --resolv-conf=replace-host --bind-ro /etc/ssl/certs/ca-certificates.crt:/test/trusted.crt \
    --setenv PIP_CERT=/test/trusted.crt /test/inside_root.sh image
container --private-network --boot -- --unit=scenario.service
[[ -e $root/test/passed ]] || { echo "The installer failed." >&2 && exit 1; }
echo "The installer passed on Debian $SUITE."
