# From the repository's root: docker build --file deploy/Dockerfile --tag tickwell .
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates postgresql-client python3 tini \
    && apt-get clean && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pip python3-venv
COPY . /source
RUN python3 -m venv --without-pip /opt/tickwell \
    && pip --python /opt/tickwell/bin/python install --no-cache-dir \
        --constraint /source/constraints.txt '/source[traces]' \
    && find /opt/tickwell -name '*.po' -delete

FROM python
COPY --from=build /opt/tickwell /opt/tickwell
# Debian leaves some of Python uncompiled, and under a read-only root each start would compile it.
RUN python3 -m compileall -q /usr/lib/python3* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/tickwell tickwell \
    && install -d -m 700 -o tickwell -g tickwell /var/lib/tickwell
ENV PATH=/opt/tickwell/bin:$PATH LANG=C.UTF-8 TICKWELL_HOME=/var/lib/tickwell
# A number, because Kubernetes can't tell from a name that it is not root.
USER 10001:10001
WORKDIR /var/lib/tickwell
EXPOSE 8000
# Process 1 ignores signals that it has no handler for, so it would miss a stop as Python loads.
ENTRYPOINT ["tini", "--", "tickwell"]
CMD ["--help"]
