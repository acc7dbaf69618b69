#!/usr/bin/env bash
# Runs `ray up` with cluster-onprem.yaml, a sweep, and `ray down`, on two hosts made of Linux namespaces.
# Needs root, sshd, rsync and iproute2, and the .venv of `make install`. Everything runs inside new network,
# PID and mount namespaces with no route out, so Ray's `ray stop` can reach no other process.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
if [ "${1:-}" != inside ]; then
    exec unshare --net --pid --mount --fork --kill-child --mount-proc "$0" inside
fi

venv=$repo/.venv
lab=/mnt
mount -t tmpfs tmpfs $lab
mkdir $lab/{shared,checkout,launcher}
head=192.0.2.10 worker=192.0.2.11
step() { printf '\n== %s\n' "$*"; }

ip link set lo up
ip link add bridge0 type bridge
ip address add 192.0.2.1/24 dev bridge0
ip address add 8.8.8.8/32 dev bridge0  # Ray finds a node's own address by looking up the route to this one
ip link set bridge0 up
ssh-keygen -q -t ed25519 -N '' -f $lab/key
ssh-keygen -q -t ed25519 -N '' -f $lab/host_key

start_host() {  # name, address
    local home=$lab/$1
    # With no network, the host borrows the checkout's libraries. The cluster file installs the project itself.
    "$venv/bin/python" -m venv --without-pip "$home/peacock-venv"
    echo "$venv"/lib/python3*/site-packages > "$(echo "$home"/peacock-venv/lib/python3*/site-packages)/libraries.pth"
    sed "1s|.*|#!$home/peacock-venv/bin/python|" "$venv/bin/ray" > "$home/peacock-venv/bin/ray"
    ln -s "$venv/bin/uv" "$home/peacock-venv/bin/uv"
    chmod +x "$home/peacock-venv/bin/ray"
    echo '. ~/.bashrc' > "$home/.profile"
    sed "s|^root:x:0:0:[^:]*:[^:]*:|root:x:0:0::$home:|" /etc/passwd > "$home/passwd"
    unshare --net --pid --mount --uts --fork --mount-proc sh -c "
        hostname $1; mount --bind $home/passwd /etc/passwd
        mount -t tmpfs tmpfs /tmp; mount -t tmpfs tmpfs /run; mkdir /run/sshd
        until ip link set eth0 up 2>/dev/null; do sleep 0.1; done
        ip link set lo up; ip address add $2/24 dev eth0; ip route add default via 192.0.2.1
        /usr/sbin/sshd -D -f /dev/null -h $lab/host_key -o AuthorizedKeysFile=$lab/key.pub -o StrictModes=no \
            -o 'SetEnv=PIP_NO_INDEX=1 UV_OFFLINE=1 UV_NO_BUILD_ISOLATION=1 RAY_OVERRIDE_RESOURCES={\\\"CPU\\\":1}' & wait" &
    sleep 1
    ip link add "$1" type veth peer name eth0 netns $!
    ip link set "$1" master bridge0 up
}
start_host head $head
start_host worker $worker

git -C "$repo" ls-files -co --exclude-standard | rsync -a --files-from=- "$repo" $lab/checkout
cd $lab/checkout
# uv does not see the borrowed libraries, so it installs none.
sed -e 's/uv pip install/& --no-deps/' -e 's/ssh_user: ubuntu/ssh_user: root/' -e "s|~/.ssh/id_ed25519|$lab/key|" cluster-onprem.yaml > cluster.yaml
mount -t tmpfs tmpfs /tmp
export HOME=$lab/launcher PATH=$venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0
sweep=(python -m orchestrator.sweep components --components dual,cpc,logit-penalty,adats --epochs 60 --finalists 0
    --set plugins=examples/logit_penalty.py)
finished() { peacock status --json 2>/dev/null | python -c 'import json, sys; print(json.load(sys.stdin)["trials"]["finished"])' 2>/dev/null; }

step "ray up"
ray up --yes cluster.yaml > $lab/up.log 2>&1 || { tail -40 $lab/up.log; exit 1; }

step "start the sweep, then lose the connection"
setsid "${sweep[@]}" &
laptop=$!
until [ -f $lab/shared/peacock/digits/plan.json ]; do kill -0 $laptop; sleep 1; done
kill -KILL -- -$laptop

step "the same command attaches again"
"${sweep[@]}" 2> >(tee $lab/attach.log >&2)
grep -q 'Attached to the job' $lab/attach.log
[ "$(finished)" = 8 ]

step "one trial on both hosts, with Ray Train"
python -m orchestrator.sweep baselines --methods ce --workers 2 --epochs 2 --finalists 0 --out two-workers
grep -q '"ran_on": "2 x cpu' $lab/shared/peacock/two-workers/trials/*/record.json

step "stop a sweep"
python -m orchestrator.sweep components --out stopped &
until [ -f $lab/shared/peacock/stopped/plan.json ]; do kill -0 $!; sleep 1; done
peacock stop
wait $! || [ $? = 130 ]
peacock status stopped | grep 'is interrupted'

step "peacock ui, through its tunnel"
peacock ui --port 5055 > $lab/ui.log &
until grep 'http://' $lab/ui.log; do kill -0 $!; sleep 1; done
MLFLOW_DISABLE_TELEMETRY=true python -c '
from mlflow import MlflowClient
assert len(MlflowClient("http://127.0.0.1:5055").search_runs(["1"])) == 1 + 8'
kill $!

step "peacock fetch"
peacock fetch
cmp sweeps/digits/results.csv $lab/shared/peacock/digits/results.csv
grep -ho '"ran_on": "[^"]*"' sweeps/digits/trials/*/record.json | sort | uniq -c | tee $lab/hosts
grep -q 'on head' $lab/hosts
grep -q 'on worker' $lab/hosts

step "ray down"
ray down --yes cluster.yaml > $lab/down.log 2>&1
ssh -q -i $lab/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null root@$worker '. ~/.peacock-env && ray stop' > /dev/null
if pgrep -x raylet -r R,S,D; then echo "Ray is still running" >&2; exit 1; fi
peacock status 2>&1 | grep 'is down'  # with no folder named, it looks for the cluster first
echo "The sweep ran on both hosts, and the cluster is down."
