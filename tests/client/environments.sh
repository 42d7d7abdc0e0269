#!/usr/bin/env bash
# Makes the Pythons of the Django projects in the tests. Neither has Tickwell or its client.
set -euo pipefail
cd "$(dirname "$0")/../../.venv"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# environment FOLDER VERSION...: with the first of these versions of Python that can be had.
environment() {
    local folder=projects/$1 version
    rm -rf "$folder"
    for version in "${@:2}"; do
        if "python$version" -c 'import ensurepip' 2>/dev/null; then
            "python$version" -m venv "$folder" && return
        elif command -v micromamba >/dev/null; then
            micromamba create -qy -p "$PWD/$folder" -c conda-forge "python=$version" pip && return
        fi
    done
    return 1
}

mkdir -p projects
# The oldest Python that the client allows. It also has the schedulers that `convert` reads.
environment django-5 3.10 || bin/python -m venv projects/django-5
projects/django-5/bin/python -m pip install Django==5.2.20 django-tasks==0.12.0 urllib3==2.8.1 \
    'psycopg[binary]==3.3.11' django-q2==1.11.1 croniter==7.0.0 django-celery-beat==2.9.0 \
    celery==5.7.0 time-machine

if environment django-6 3.13 3.12 3.14; then
    projects/django-6/bin/python -m pip install Django==6.1.4 urllib3==2.8.1 'psycopg[binary]==3.3.11'
else
    echo "Django 6 needs Python 3.12 or later, or micromamba to get it. Its tests will skip." >&2
fi

# So that the tests can fill new virtualenvs with no network.
bin/python -m pip download --dest projects/wheels -c ../constraints.txt \
    Django django-tasks==0.12.0 urllib3 hatchling
