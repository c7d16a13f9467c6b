#!/usr/bin/env bash
# Installs the other implementations that the codecs and files are compared with, unless they are there, and prints where.
#
#   judges.sh avro        the folder of Apache Avro's jars; needs Java 17 and Maven
#   judges.sh confluent   a Python that has Confluent's serializers; needs python3 with venv
#   judges.sh duckdb      a Python that has DuckDB, and s3fs for it to read buckets with
set -euo pipefail

avro_version=1.12.2
confluent_version=2.16.2
duckdb_version=2.0.0
s3fs_version=2026.9.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep/judges

python_with() {
	local home=$cache/$1
	if [ ! -f "$home/installed" ]; then
		python3 -m venv "$home" >&2
		"$home/bin/pip" install -q "${@:2}" >&2
		touch "$home/installed"
	fi
	echo "$home/bin/python"
}

case ${1:-} in
avro)
	home=$cache/avro-$avro_version
	[ -f "$home/installed" ] || mvn -q -B -f "$(dirname "$0")/judges/pom.xml" -Davro.version=$avro_version \
		dependency:copy-dependencies -DoutputDirectory="$home" >&2
	touch "$home/installed"
	echo "$home"
	;;
confluent)
	python_with "confluent-$confluent_version" "confluent-kafka[avro,json,protobuf]==$confluent_version"
	;;
duckdb)
	python_with "duckdb-$duckdb_version-$s3fs_version" "duckdb==$duckdb_version" "s3fs==$s3fs_version"
	;;
*)
	echo "usage: judges.sh avro | confluent | duckdb" >&2
	exit 1
	;;
esac
