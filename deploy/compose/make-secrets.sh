#!/bin/sh
# Makes the key, the database's password and its certificate, once. Each side gets only what it needs.
set -eu
db=$1 db_user=$2 tickwell=$3 tickwell_user=$4
umask 077

# Renamed into place, so that an interrupted start leaves no half of a secret.
make_once() {
    if [ ! -e "$1" ]; then
        openssl rand -hex 32 > "$1.draft"
        mv "$1.draft" "$1"
    fi
}
make_once "$tickwell/secret-key"
make_once "$db/database-password"

if [ ! -e "$db/db.crt" ]; then
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
        -subj /CN=db -addext subjectAltName=DNS:db -keyout "$db/db.key" -out "$db/db.crt.draft"
    mv "$db/db.crt.draft" "$db/db.crt"
fi

cp "$db/database-password" "$db/db.crt" "$tickwell"
chown -R "$db_user" "$db"
chown -R "$tickwell_user" "$tickwell"
