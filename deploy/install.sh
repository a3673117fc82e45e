#!/bin/bash
# Install, upgrade or remove the vitalgate gateway on 64-bit Raspberry Pi OS or Debian.
set -euo pipefail
umask 022
shopt -s nullglob inherit_errexit

DEPLOY=$(dirname "$(readlink -f "$0")")
SOURCE=$(dirname "$DEPLOY")
PREFIX=/opt/vitalgate
CONFIG=/etc/vitalgate/gateway.toml
MODEL=/etc/vitalgate/models/main.onnx
PASSWORD=/etc/vitalgate/broker-password
UNIT=/etc/systemd/system/vitalgate.service
BROKER_CONFIG=/etc/mosquitto/conf.d/vitalgate.conf
PHONE_PORTS=/etc/mosquitto/conf.d/vitalgate_phones.conf
BRIDGE=/etc/mosquitto/conf.d/vitalgate_bridge.conf
BROKER_FOLDER=/etc/mosquitto/vitalgate

usage() {
    cat <<END
Usage: install.sh [--model MODEL] [--name NAME] [--config FILE] [--mosquitto]
       install.sh --uninstall | --purge

Run it again to upgrade; the config, models, logins and state are kept.

  --model MODEL  run this file, or builtin:NAME, in place of the heart monitor
  --name NAME    the gateway's name in topics, for a new config (default: the host name)
  --config FILE  start from this config, such as one from \`vitalgate monitor --write-config\`
  --mosquitto    also set up a broker here, with logins, rights and TLS
  --uninstall    remove the program and the service
  --purge        also delete the config, models, state, and the broker's logins and queue
END
}

fail() {
    echo "install.sh: $*" >&2
    exit 2
}

say() { echo "==> $*" >&2; }
# It is not running while an image is being prepared.
has_systemd() { [[ -d /run/systemd/system ]]; }
is_running() { has_systemd && systemctl --quiet is-active vitalgate; }
is_bundle() { [[ -d $SOURCE/wheels ]]; }
as_gateway() { runuser -u vitalgate -- "$@"; }

read_options() {
    action=install_gateway model='' name='' config='' mosquitto=''
    while (($#)); do
        case $1 in
        --model | --name | --config)
            [[ ${2-} ]] || fail "$1 needs a value"
            printf -v "${1#--}" %s "$2"
            shift
            ;;
        --mosquitto) mosquitto=yes ;;
        --uninstall | --purge) action=${1#--} ;;
        -h | --help) usage && exit ;;
        *) fail "there is no option $1; see --help" ;;
        esac
        shift
    done
    [[ ! $model || $model == builtin:* || -f $model ]] || fail "there is no model file $model"
    [[ ! $config || -f $config ]] || fail "there is no config file $config"
}

check_machine() {
    # A Pi often runs a 64-bit kernel under a 32-bit system, so uname cannot tell.
    [[ $(getconf LONG_BIT) == 64 ]] ||
        fail "this system is 32-bit, and onnxruntime exists only for 64-bit ones." \
            "Install Raspberry Pi OS (64-bit), which needs a Pi 3, a Zero 2 W or newer."
    ((EUID == 0)) || fail "run this as root, with sudo"
    command -v systemctl >/dev/null || fail "this system has no systemd; use deploy/docker"
}

need_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    { apt-get -qq update &&
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}"
    } >/dev/null || fail "apt could not install ${missing[*]}: install that, then run this again"
}

# A new environment beside the one in use, so that a failed upgrade changes nothing.
build_release() {
    # procps holds the `kill` that reloads a service.
    if is_bundle; then need_packages procps python3; else need_packages procps python3 python3-venv; fi
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "Python 3.11 or newer is needed, as in Debian 12 and Raspberry Pi OS Bookworm"
    mkdir -p $PREFIX
    release=$(mktemp -d $PREFIX/release-XXXXXX)
    trap remove_unused_releases EXIT
    chmod 755 "$release"
    say "Installing vitalgate and its libraries"
    if is_bundle; then
        (cd "$SOURCE/wheels" && sha256sum --check --quiet SHA256SUMS) ||
            fail "the bundle is damaged: copy it again"
        # With the bundle's own pip, python3-venv is not needed.
        /usr/bin/python3 -m venv --without-pip "$release"
        "$release/bin/python" "$(echo "$SOURCE"/wheels/pip-*.whl)/pip" --isolated install --quiet \
            --no-index --find-links "$SOURCE/wheels" vitalgate ||
            fail "the bundle does not fit $(uname -m) with $(/usr/bin/python3 -V), or the disk is full"
    else
        /usr/bin/python3 -m venv "$release"
        "$release/bin/pip" install --quiet --no-cache-dir --only-binary :all: \
            --constraint "$SOURCE/constraints.txt" "$SOURCE" ||
            fail "pip could not install vitalgate; with no internet, use a bundle"
    fi
    install -D -t "$release/deploy" "$DEPLOY"/{install.sh,mosquitto/vitalgate-broker}
    install -m 644 -t "$release/deploy" "$DEPLOY/vitalgate.service"
}

remove_unused_releases() {
    local old
    for old in "$PREFIX"/release-*; do
        [[ $old -ef $PREFIX/current ]] || rm -rf "$old"
    done
}

write_config() {
    id vitalgate &>/dev/null ||
        useradd --system --user-group --home-dir /var/lib/vitalgate --shell /usr/sbin/nologin vitalgate
    install -d -m 750 -g vitalgate /etc/vitalgate /etc/vitalgate/models
    install -d -m 700 -o vitalgate -g vitalgate /var/lib/vitalgate
    if [[ $config ]]; then
        [[ ! -e $CONFIG ]] || fail "$CONFIG exists already: edit it, and leave out --config"
        configured gateway.name "$config" >/dev/null
        install -m 640 -g vitalgate -- "$config" $CONFIG
    fi
    if [[ ! -e $CONFIG ]]; then
        name=${name:-${HOSTNAME%%.*}}
        [[ $name =~ ^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$ ]] ||
            fail "a name has up to 64 letters, digits, dots, dashes and underscores, not '$name'"
        sed "s/\"gateway\"/\"$name\"/" "$DEPLOY/gateway.toml" |
            install -m 640 -g vitalgate /dev/stdin $CONFIG
    elif [[ $name && $name != "$(configured gateway.name)" ]]; then
        fail "this gateway is called $(configured gateway.name); to rename it, edit $CONFIG"
    fi
}

# configured KEY [FILE]
configured() {
    local file=${2:-$CONFIG}
    "$release/bin/python" -c 'import operator, pathlib, sys; from vitalgate_edge.config import load_config
print(operator.attrgetter(sys.argv[1])(load_config(pathlib.Path(sys.argv[2]))))' "$1" "$file" 2>/dev/null ||
        fail "$file is not valid; \`vitalgate check $file\` says why"
}

# The bridge only talks to bluetoothd, over D-Bus. It needs no capability and no device.
allow_bluetooth() {
    grep -qE '^\s*\[?bluetooth\b' $CONFIG || return 0
    [[ $(configured bluetooth.devices) != "()" ]] || return 0
    need_packages bluez
    if getent group bluetooth >/dev/null; then usermod --append --groups bluetooth vitalgate; fi
}

copy_model() {
    local own=${MODEL#/etc/vitalgate/}
    grep -q "^[^#]*$own" $CONFIG || grep -qx '\[streams.ecg\]' $CONFIG ||
        fail "$CONFIG does not use $MODEL: copy the model over the file that it names"
    # A ready-made model is copied too, so that no upgrade changes the answers unasked.
    model=$("$release/bin/python" -c 'import sys; from vitalgate_edge.builtin import model_path
from vitalgate_edge.model import Model
try:
    Model.load(sys.argv[1])
except ValueError as error:
    sys.exit(f"install.sh: {error}")
print(model_path(sys.argv[1]))' "$model") || exit 2
    install -m 640 -g vitalgate -- "$model" $MODEL.new
    sync $MODEL.new
    mv $MODEL.new $MODEL
    # The shipped stream also changes its name, since a stream keeps its classes.
    grep -q "^[^#]*$own" $CONFIG || sed -i -e '/^# The heart monitor/,+1d' \
        -e "/^\[streams.ecg\]/,/^model/{s/streams.ecg/streams.main/;s|\"builtin:ecg\"|\"$own\"|}" $CONFIG
}

refuse_configured_broker() {
    local file
    for file in /etc/mosquitto/*.conf /etc/mosquitto/conf.d/*.conf; do
        if grep -qE '^\s*(listener|port|allow_anonymous|password_file|acl_file|(auth_)?plugin)\s' "$file"; then
            fail "Mosquitto is already set up in $file, and its clients would be locked out." \
                "Leave out --mosquitto and put a login for it in $CONFIG, or move that file away."
        fi
    done
}

set_up_broker() {
    local broker=$release/deploy/vitalgate-broker login password
    need_packages mosquitto openssl
    say "Setting up Mosquitto"
    install -d $BROKER_FOLDER
    "$broker" refresh
    ln -sf $PREFIX/current/deploy/vitalgate-broker /usr/local/sbin/
    if [[ ! -e $PASSWORD ]]; then
        login=$(configured gateway.name)
        # An interrupted run may have made the login without keeping its password.
        if [[ -e $BROKER_FOLDER/gateways/$login.crt ]]; then "$broker" remove "$login"; fi
        password=$("$broker" add gateway "$login")
        install -m 640 -g vitalgate /dev/stdin $PASSWORD <<<"$password"
        sed -i -E "s/^#username = .*/username = \"$login\"/; s/^#(password_file = )/\1/" $CONFIG
    fi
    systemctl --quiet enable mosquitto
    if ! cmp -s "$DEPLOY/mosquitto/vitalgate.conf" $BROKER_CONFIG; then
        install -m 644 "$DEPLOY/mosquitto/vitalgate.conf" $BROKER_CONFIG
        if has_systemd; then systemctl stop mosquitto; fi
    fi
    if has_systemd; then
        systemctl start mosquitto || fail "Mosquitto did not start: see \`journalctl -u mosquitto\`"
    fi
}

switch_to() {
    sync --file-system "$1"
    ln -sfn "$1" $PREFIX/next
    mv -T $PREFIX/next $PREFIX/current
    install -m 644 "$1/deploy/vitalgate.service" $UNIT
    ln -sf $PREFIX/current/bin/vitalgate /usr/local/bin/
    if has_systemd; then systemctl daemon-reload; fi
}

check_with() { as_gateway "$1/bin/vitalgate" check --offline $CONFIG >/dev/null; }

start() {
    local previous=$1
    if ! systemctl restart vitalgate; then
        journalctl --unit vitalgate --lines 10 --no-pager >&2
        [[ $previous ]] || fail "the service did not start"
        switch_to "$previous"
        systemctl restart vitalgate || fail "neither the new version nor the previous one starts"
        fail "the new version did not start, so the previous one is running again"
    fi
    as_gateway $PREFIX/current/bin/vitalgate check $CONFIG ||
        say "The gateway keeps trying. Set its broker in $CONFIG, or run this again with --mosquitto."
    say "The gateway is running; its log is in \`journalctl -u vitalgate\`."
}

install_gateway() {
    local previous problem
    is_bundle || [[ -f $SOURCE/pyproject.toml ]] || fail "run this from a clone or a bundle"
    if [[ -e $BROKER_CONFIG ]]; then
        mosquitto=yes
    elif [[ $mosquitto ]]; then
        refuse_configured_broker
    fi
    previous=$(readlink $PREFIX/current) || true
    build_release
    write_config
    if [[ $previous ]] && { is_running || check_with "$previous" 2>/dev/null; }; then
        check_with "$release" || fail "the new version cannot run this gateway, so the old one stays"
    fi
    if [[ $model ]]; then copy_model; fi
    if [[ $mosquitto ]]; then set_up_broker; fi
    allow_bluetooth
    switch_to "$release"
    systemctl --quiet enable vitalgate

    if ! problem=$(check_with "$release" 2>&1); then
        say "Installed, but not started: ${problem#vitalgate: }"
        say "Once that is mended: sudo systemctl restart vitalgate"
    elif has_systemd; then
        start "$previous"
    else
        say "Installed. The gateway starts at the next boot."
    fi
    if [[ $mosquitto ]]; then
        say "To add a wearable: sudo vitalgate-broker add wearable NAME"
        say "It connects to $HOSTNAME:8883 with TLS, trusting $BROKER_FOLDER/ca.crt"
        say "A phone app needs a public certificate: see \`vitalgate-broker --help\`."
    fi
    if grep -q '^[^#]*wearables/{device}/#' $CONFIG; then
        say "$CONFIG reads wearables/{device}/#, which mixes all of one login's senders," \
            "such as /left and /right. To keep them apart, change it to wearables/{device...}"
    fi
}

remove_program() {
    if [[ -e $UNIT ]]; then
        if has_systemd; then systemctl stop vitalgate; fi
        systemctl --quiet disable vitalgate
    fi
    rm -rf $PREFIX $UNIT /usr/local/bin/vitalgate /usr/local/sbin/vitalgate-broker /run/vitalgate
    if has_systemd; then systemctl daemon-reload; fi
}

uninstall() {
    remove_program
    say "Removed. /etc/vitalgate, /var/lib/vitalgate and any broker are kept; --purge deletes them."
}

purge() {
    remove_program
    if [[ -d $BROKER_FOLDER ]]; then
        # Without our config it would let any local user in, and its database holds patients' data.
        if has_systemd; then systemctl stop mosquitto; fi
        systemctl --quiet disable mosquitto
        rm -rf $BROKER_CONFIG $PHONE_PORTS $BRIDGE $BROKER_FOLDER /var/lib/mosquitto/mosquitto.db
    fi
    rm -rf /etc/vitalgate /var/lib/vitalgate $UNIT.d
    if id vitalgate &>/dev/null; then userdel vitalgate; fi
    say "Removed, with the config, models and state."
}

read_options "$@"
check_machine
"$action"
