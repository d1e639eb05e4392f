#!/bin/sh
# Submits a gang with kcat and waits for it with psql. Needs KAFKA_BROKERS and DATABASE_URL.
set -eu
run="$(date +%Y%m%d-%H%M%S)-$$"

kcat -P -b "$KAFKA_BROKERS" -t phalanx.jobs -k default/from-shell -X partitioner=murmur2_random <<MESSAGE
{"requestId": "$run", "submit": {"name": "from-shell", "runId": "$run", "roles": [{"name": "worker", "replicas": 2, "image": "busybox", "command": ["sleep", "1"], "requests": {"cpu": 1}}]}}
MESSAGE

outcome=
until [ -n "$outcome" ]; do
    sleep 0.5
    outcome=$(psql "$DATABASE_URL" --no-psqlrc --no-align --tuples-only -v ON_ERROR_STOP=1 -v run="$run" <<'QUERY'
select state || ': ' || message from phalanx.jobs
where name = 'from-shell' and run_id = :'run' and finished_at is not null
union all
select 'rejected: ' || message from phalanx.rejections where request_id = :'run'
QUERY
    )
done
echo "$outcome"
[ "${outcome%%:*}" = succeeded ]
