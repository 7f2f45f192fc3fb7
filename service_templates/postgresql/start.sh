#!/bin/sh
# Starts PostgreSQL on $PGDATA, with the password in $PASSWORD_FILE. Arguments go to the server.
set -eu

# Runs statements, one a line, with no server listening. A failure's context could show the password.
run_sql() {
    postgres --single -D "$1" -c exit_on_error=on -c log_error_verbosity=terse \
        -c log_min_error_statement=panic postgres >/dev/null
}

# The database is made aside and then renamed, so an interrupted first start leaves no half of one.
if [ ! -e "$PGDATA" ]; then
    rm -rf "$PGDATA.new"
    initdb --pgdata "$PGDATA.new" --username postgres --encoding UTF8 --locale C.UTF-8 \
        --data-checksums --auth reject --no-instructions
    run_sql "$PGDATA.new" <<SQL
CREATE ROLE pai LOGIN
CREATE DATABASE pai OWNER pai
SQL
    mv "$PGDATA.new" "$PGDATA"
    sync "$(dirname "$PGDATA")"
fi

# Set at every start, so that data kept from an earlier cluster never locks the platform out.
run_sql "$PGDATA" <<SQL
DO 'BEGIN EXECUTE format(''ALTER ROLE pai PASSWORD %L'', pg_read_file(''$PASSWORD_FILE'')); END'
SQL

exec postgres "$@"
