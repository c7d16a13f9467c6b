#!/usr/bin/env bash
# Runs SeaweedFS as an S3 server on loopback, in a throwaway directory, for tests and examples. Needs micromamba and curl.
#
#   s3.sh install           fetch it from conda-forge, unless it is there, and print its executable
#   s3.sh start NAME PORT   start a fresh server with the bucket "lake"; prints the AWS_* variables that reach it
#   s3.sh stop NAME         stop it and delete its data
#
# It listens on PORT and the seven ports after it.
set -euo pipefail

version=4.18
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep
home=$cache/judges/seaweedfs-$version

die() { echo "s3.sh: $*" >&2; exit 1; }

install() {
	[ ! -f "$home/installed" ] || return 0
	command -v micromamba >/dev/null || die "install micromamba, which fetches SeaweedFS from conda-forge"
	micromamba create -q -y -p "$home" --override-channels -c conda-forge "seaweedfs=$version" >&2
	touch "$home/installed"
}

# A process id counts only while it still belongs to this server: ids are reused.
running() { [ -f "$dir/pid" ] && ps -ww -o args= -p "$(cat "$dir/pid")" | grep -qF -- "-dir=$dir "; }

stop() {
	! running || kill -9 "$(cat "$dir/pid")"
	while running; do sleep 0.05; done
	# It leaves a socket for most of its ports.
	[ ! -f "$dir/ports" ] || for port in $(cat "$dir/ports"); do rm -f /tmp/seaweedfs-*-"$port".sock; done
	rm -rf "$dir"
}

signed() {
	curl --silent --fail --max-time 10 --noproxy '*' --output /dev/null --aws-sigv4 aws:amz:us-east-1:s3 --user "lockstep:$secret" \
		--header "x-amz-content-sha256: UNSIGNED-PAYLOAD" "$@"
}

start() {
	local port=$1 endpoint=http://127.0.0.1:$1
	[[ $port =~ ^[0-9]+$ ]] || die "start needs a port"
	install
	stop
	mkdir -p "$cache/s3"
	mkdir -m 700 "$dir"
	secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
	echo '{"identities": [{"name": "lockstep", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": "lockstep", "secretKey": "'"$secret"'"}]}]}' >"$dir/keys.json"
	cd "$dir"
	seq "$port" $((port + 7)) >ports
	nohup "$home/bin/weed" -logtostderr server -dir="$dir" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
		-s3 -s3.config="$dir/keys.json" -s3.port="$port" -s3.port.grpc=$((port + 1)) -s3.port.iceberg=0 \
		-master.port=$((port + 2)) -master.port.grpc=$((port + 3)) -master.electionTimeout=1s -master.volumeSizeLimitMB=1024 \
		-volume.port=$((port + 4)) -volume.port.grpc=$((port + 5)) -volume.max=32 \
		-filer.port=$((port + 6)) -filer.port.grpc=$((port + 7)) </dev/null >log 2>&1 &
	echo $! >pid
	for _ in $(seq 300); do
		sleep 0.2
		running || die "the server exited: see $dir/log"
		signed -X PUT "$endpoint/lake" || true
		# It answers before it can store anything.
		if signed -X PUT --data "$(seq 2000)" "$endpoint/lake/ready" && signed -X DELETE "$endpoint/lake/ready"; then
			printf '%s\n' "AWS_ENDPOINT_URL=$endpoint" AWS_REGION=us-east-1 AWS_ACCESS_KEY_ID=lockstep "AWS_SECRET_ACCESS_KEY=$secret"
			return
		fi
	done
	die "the server was not ready in time: see $dir/log"
}

if [ "${1:-}" = install ]; then
	install
	echo "$home/bin/weed"
	exit
fi
[[ ${2:-} =~ ^[A-Za-z0-9_-]+$ ]] || die "usage: s3.sh install | start NAME PORT | stop NAME"
dir=$cache/s3/$2
case $1 in
start) start "${3:-}" ;;
stop) stop ;;
*) die "unknown command $1" ;;
esac
