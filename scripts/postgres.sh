#!/usr/bin/env bash
# Runs PostgreSQL on loopback, in a throwaway directory, for tests and examples. Needs Debian's postgresql package.
#
#   postgres.sh start NAME PORT   create and start a fresh server; prints its URL, with a random password
#   postgres.sh restart NAME      end it as a crash would, and start it again with its data
#   postgres.sh stop NAME         stop it and delete its data
#
#   POSTGRES_BIN   the folder of initdb and pg_ctl; default the newest under /usr/lib/postgresql
set -euo pipefail

die() { echo "postgres.sh: $*" >&2; exit 1; }

[[ ${2:-} =~ ^[A-Za-z0-9][A-Za-z0-9_-]*$ ]] || die "usage: postgres.sh start NAME PORT | restart NAME | stop NAME"
bin=${POSTGRES_BIN:-$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)}
[ -x "$bin/initdb" ] || die "PostgreSQL is not installed: run apt-get install postgresql, or set POSTGRES_BIN"

# Not under the home directory, which the postgres user may not enter.
dir=${TMPDIR:-/tmp}/lockstep-postgres-$UID-$2
cd /

# PostgreSQL refuses to run as root.
as_owner() { if [ "$UID" = 0 ]; then runuser -u postgres -- "$@"; else "$@"; fi; }

control() { as_owner "$bin/pg_ctl" --silent --pgdata "$dir/data" --log "$dir/log" --wait "$@"; }

existing() { [ -d "$dir" ] && [ ! -L "$dir" ] && [ -O "$dir" ] || die "there is no server $1"; }

start() {
	local port=$1 password
	[[ $port =~ ^[0-9]+$ ]] || die "start needs a port"
	mkdir -m 755 "$dir" || die "stop the server of that name first"
	trap '[ ! -f "$dir/log" ] || tail "$dir/log" >&2; rm -rf "$dir"' EXIT
	password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
	(umask 077; mkdir "$dir/data"; : >"$dir/log"; echo "$password" >"$dir/password")
	[ "$UID" != 0 ] || chown postgres "$dir/data" "$dir/log" "$dir/password"
	as_owner "$bin/initdb" --pgdata "$dir/data" --username lockstep --pwfile "$dir/password" --auth scram-sha-256 \
		--encoding UTF8 --locale C --no-sync >/dev/null
	as_owner tee -a "$dir/data/postgresql.conf" >/dev/null <<-END
		listen_addresses = '127.0.0.1'
		port = $port
		unix_socket_directories = ''
		fsync = off
		wal_level = logical
		max_replication_slots = 40
		max_wal_senders = 40
	END
	control start
	trap - EXIT
	echo "postgres://lockstep:$password@127.0.0.1:$port/postgres?sslmode=disable"
}

case $1 in
start) start "${3:-}" ;;
restart) existing "$2"; control restart --mode immediate ;;
stop)
	existing "$2"
	! control status >/dev/null || control stop --mode immediate
	rm -rf "$dir"
	;;
*) die "unknown command $1" ;;
esac
