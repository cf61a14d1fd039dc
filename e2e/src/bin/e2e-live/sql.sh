#!/bin/sh
# Records this release, then prints what the database holds and what each instance is set to.
set -eu
sql() { psql --no-psqlrc --quiet --tuples-only --no-align --set ON_ERROR_STOP=1 "$@"; }

sql "$DATABASE_URL" --command 'create table if not exists releases (name int primary key)' \
  --command "insert into releases values ($RELEASE) on conflict do nothing"
echo "rows: $(sql --host "$POOLER_HOST" --command "select string_agg(name::text, ',' order by name) from releases")"
echo "primary: $(sql --command 'show max_connections')"
echo "replica: $(sql --host "$READ_HOST" --command 'show max_connections')"
echo "second database: $(sql --dbname audit --command 'select current_database()')"
