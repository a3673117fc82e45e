#!/bin/bash
# What an operator would do, step by step. scratch_root.sh runs this inside its container.
set -eEuo pipefail
[[ $0 == /test/inside_root.sh ]] || { echo "Run scratch_root.sh instead." >&2 && exit 2; }
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -u vitalgate -u mosquitto -n 30 --no-pager' ERR

CONFIG=/etc/vitalgate/gateway.toml
BUNDLE=/test/vitalgate
STRAP=F0:00:00:00:00:0A
TLS=(-h localhost -p 8883 --cafile /etc/mosquitto/vitalgate/ca.crt -q 1)

step() { echo "--- $*"; }
property() { systemctl show vitalgate --value -p "$1"; }
has() { [[ $(property "$1") == "$2" ]]; }
# Of the training extra, keygen and push need only tqdm.
workstation() { PYTHONPATH=/test/workstation vitalgate "$@"; }
absent() { for path; do [[ ! -e $path && ! -L $path ]] || return; done; }
kept() { sha256sum $CONFIG /etc/vitalgate/{broker-password,models/*} /var/lib/vitalgate/format.json \
    /etc/mosquitto/vitalgate/{passwords,ca.crt,server.crt}; }

eventually() {
    for _ in {1..300}; do
        if "$@"; then return; fi
        sleep 0.2
    done
    return 1
}

# fails_with TEXT COMMAND...
fails_with() {
    if "${@:2}" &>/test/said; then return 1; fi
    grep "$1" /test/said || { cat /test/said && return 1; }
}

add_logins() {
    wearable=$(vitalgate-broker add wearable p17)
    dashboard=$(vitalgate-broker add dashboard screen)
    next_s=$(date +%s)
    listen -E
}

listen() { mosquitto_sub "${TLS[@]}" -u screen -P "$dashboard" -c -i screen -t 'vitalgate/+/diagnosis/#' "$@"; }

# One second of samples; the model's window takes two.
send_half() {
    local values
    values=$(seq -s, 16)
    mosquitto_pub "${TLS[@]}" -u p17 -P "$wearable" -t wearables/p17 \
        -m "{\"time\": $next_s, \"a\": [$values], \"b\": [$values]}"
    next_s=$((next_s + 1))
}

hears_last_window() { [[ $(listen -W 1 2>/dev/null) =~ \"time\":$((next_s - 1))\.9[0-9]*,\"status\":\"ok\" ]]; }

# Only a window whose first half came before COMMAND can give the diagnosis.
window_survives() {
    next_s=$((next_s + 60))
    send_half
    sleep 1
    "$@"
    send_half
    eventually hears_last_window
}

signal_and_await_restart() {
    local before
    before=$(property NRestarts)
    kill "-$1" "$(property MainPID)"
    eventually has NRestarts $((before + 1))
    eventually has SubState running
}

# A copy of the bundle in which one module cannot be imported.
spoil_bundle() {
    rm -rf /test/spoilt /test/wheel
    cp -r $BUNDLE /test/spoilt
    local wheel=(/test/spoilt/wheels/vitalgate-*.whl)
    python3 -m zipfile -e "${wheel[0]}" /test/wheel
    echo 'raise SystemExit(1)' >>"/test/wheel/vitalgate_edge/$1"
    (cd /test/wheel && python3 -m zipfile -c "${wheel[0]}" ./*)
    (cd /test/spoilt/wheels && sha256sum -- *.whl >SHA256SUMS)
}

image() {
    step "Install from a clone, online, into a system that is not running, with no model"
    /test/clone/deploy/install.sh --mosquitto --name ward-3 2>&1 | tee /test/said
    grep -q "starts at the next boot" /test/said
    apt-get -qq install --no-install-recommends mosquitto-clients bluez &>/dev/null
    /opt/vitalgate/current/bin/pip install --quiet --target /test/workstation tqdm
}

booted() {
    step "With no model of its own, it runs the heart monitor ($(systemctl --version | head -n 1))"
    eventually has SubState running
    runuser -u vitalgate -- vitalgate check --offline $CONFIG | grep "ecg: its alarms.*asystole"

    step "With a mistake in its config, it stops once and says why"
    sed -i 's/"builtin:ecg"/"absent.onnx"/;s/^\[streams.ecg\]/[streams.absent]/' $CONFIG
    systemctl restart vitalgate || true
    eventually has ActiveState failed
    sleep 3
    has NRestarts 0
    journalctl -u vitalgate | grep "cannot read the model"
    sed -i 's/"absent.onnx"/"builtin:ecg"/;s/^\[streams.absent\]/[streams.ecg]/' $CONFIG

    step "Given a model, it runs confined, with its optional parts, and diagnoses over TLS"
    $BUNDLE/deploy/install.sh --model /test/toy.onnx
    sed -i -E 's/^#(\[(web|home_assistant)\])/\1/' $CONFIG
    printf '[updates]\nkeys = ["%s"]\n' "$(workstation keygen /test/key)" >>$CONFIG
    systemctl restart vitalgate
    runuser -u vitalgate -- vitalgate check $CONFIG
    grep -qE '^CapBnd:\s0+$' "/proc/$(property MainPID)/status"
    grep -q ' / ro,' "/proc/$(property MainPID)/mountinfo"
    add_logins
    window_survives true
    VITALGATE_PASSWORD=$(vitalgate-broker add pusher lab) workstation push /test/newer.onnx --stream main \
        --all --signing-key /test/key --broker mqtt://localhost --username lab
    python3 -c 'import urllib.request as web; web.urlopen("http://127.0.0.1:8080/healthz")'
    fails_with denied runuser -u nobody -- ls /etc/vitalgate
    fails_with denied runuser -u nobody -- ls /var/lib/vitalgate

    step "A half-filled window survives a reload, kill -9, a stop and a broker restart"
    window_survives systemctl reload vitalgate
    window_survives signal_and_await_restart KILL
    window_survives systemctl restart vitalgate
    window_survives systemctl restart mosquitto

    step "New logins neither interrupt a connected gateway nor cost an absent one its queue"
    pid=$(systemctl show mosquitto -p MainPID)
    vitalgate-broker add wearable p18 >/dev/null
    [[ $(systemctl show mosquitto -p MainPID) == "$pid" ]]
    systemctl stop vitalgate
    systemctl restart mosquitto
    for number in {19..26}; do vitalgate-broker add wearable "p$number" >/dev/null; done
    send_half
    systemctl start vitalgate
    eventually hears_last_window
    journalctl -u mosquitto | grep -c "New client connected" >/dev/null

    step "The ports for phones open with a certificate of their own"
    openssl req -x509 -noenc -newkey rsa:2048 -subj /CN=localhost -keyout /test/public.key \
        -out /test/public.crt 2>/dev/null
    window_survives vitalgate-broker phones /test/public.{crt,key}
    mosquitto_pub -h localhost -p 8885 --cafile /test/public.crt -u p17 -P "$wearable" -t wearables/p17/x -n

    step "The watchdog leaves a working gateway alone, and restarts a frozen one"
    mkdir /etc/systemd/system/vitalgate.service.d
    printf '[Service]\nWatchdogSec=4\nTimeoutAbortSec=1\n' >/etc/systemd/system/vitalgate.service.d/quick.conf
    systemctl daemon-reload
    systemctl restart vitalgate
    pid=$(property MainPID)
    sleep 9
    has MainPID "$pid"
    window_survives signal_and_await_restart STOP
    rm -r /etc/systemd/system/vitalgate.service.d

    step "An upgrade from the bundle keeps config, logins, state and the window, and warns of a merging topic"
    sed -i 's|{device...}"|{device}/#"|' $CONFIG
    systemctl restart vitalgate
    before=$(kept) release=$(readlink /opt/vitalgate/current)
    window_survives $BUNDLE/deploy/install.sh 2>/test/said
    grep "mixes all of one login's senders" /test/said
    [[ $(kept) == "$before" ]]
    absent "$release"

    step "A bad model, a damaged bundle, or a version that fails leaves the old one running"
    release=$(readlink /opt/vitalgate/current)
    fails_with "cannot use the model" $BUNDLE/deploy/install.sh --model /etc/os-release
    spoil_bundle cli/check.py
    fails_with "the old one stays" /test/spoilt/deploy/install.sh
    spoil_bundle daemon/service.py
    window_survives fails_with "previous one is running" /test/spoilt/deploy/install.sh
    truncate -s 1000 /test/spoilt/wheels/numpy-*
    fails_with damaged /test/spoilt/deploy/install.sh
    [[ $(echo /opt/vitalgate/release-*) == "$release" && $(kept) == "$before" ]]

    step "Uninstalling keeps the data, and purging leaves none"
    /opt/vitalgate/current/deploy/install.sh --uninstall
    has LoadState not-found
    absent /opt/vitalgate /run/vitalgate /usr/local/*bin/vitalgate*
    [[ $(kept) == "$before" ]]
    $BUNDLE/deploy/install.sh --purge
    absent /etc/vitalgate /var/lib/vitalgate /etc/mosquitto/{,conf.d/}vitalgate* /var/lib/mosquitto/*
    fails_with "no such user" id vitalgate

    step "Someone else's Mosquitto set-up is left alone"
    echo "listener 1883" >/etc/mosquitto/conf.d/theirs.conf
    fails_with "already set up" $BUNDLE/deploy/install.sh --mosquitto
    absent /opt/vitalgate
    rm /etc/mosquitto/conf.d/theirs.conf

    step "A fresh install from the bundle, with no network or python3-venv, and the broker later"
    apt-get -qq purge 'python3*-venv' &>/dev/null
    $BUNDLE/deploy/install.sh --model /test/toy.onnx
    has SubState running
    $BUNDLE/deploy/install.sh --mosquitto
    add_logins
    window_survives true
    du -sh /opt/vitalgate

    step "With the config that monitor writes, the confined service hears a simulated strap"
    (cd /test && exec /opt/vitalgate/current/bin/python -m tests.deploy.simulated_strap) &
    eventually vitalgate monitor "$STRAP" --write-config /test/strap.toml
    eventually vitalgate scan "$STRAP"
    fails_with "exists already" $BUNDLE/deploy/install.sh --config /test/strap.toml
    [[ $(id -nG vitalgate) == vitalgate ]]
    $BUNDLE/deploy/install.sh --purge
    $BUNDLE/deploy/install.sh --mosquitto --config /test/strap.toml
    [[ $(id -nG vitalgate) == "vitalgate bluetooth" ]]
    eventually test -e /test/streaming
    add_logins
    listen -C 1 -W 60 | grep "$STRAP"
    runuser -u vitalgate -- vitalgate check $CONFIG | grep "is connected"
    systemctl stop vitalgate
    eventually absent /test/streaming

    step "With no streams, the service is only a bridge"
    sed -i '/^\[streams/,$d; s/^\[bluetooth\]/&\nsignals = ["ecg"]/' $CONFIG
    $BUNDLE/deploy/install.sh
    eventually test -e /test/streaming
    systemctl stop vitalgate
    eventually absent /test/streaming
    touch /test/passed
}

"$1"
