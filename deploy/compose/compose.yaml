# PostgreSQL, two nodes and the web server on one machine. See docs/containers.md.
name: tickwell

x-tickwell: &tickwell
  image: localhost/tickwell
  pull_policy: never
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777"] # Without exec, a job could not run a script that it writes there.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  env_file: [{path: tickwell.env, required: false}]
  environment:
    DATABASE_URL: postgresql://tickwell@db/tickwell?sslmode=verify-full&sslrootcert=/etc/tickwell/db.crt
    TICKWELL_DATABASE_PASSWORD_FILE: /etc/tickwell/database-password
    TICKWELL_SECRET_KEY_FILE: /etc/tickwell/secret-key
  volumes: ["secrets:/etc/tickwell:ro"]
  depends_on:
    migrate: {condition: service_completed_successfully}

x-node: &node
  <<: *tickwell
  command: [node, --grace, 600s]
  # The grace, and a minute in which to stop what is left and record that.
  stop_grace_period: 660s
  healthcheck:
    test: [CMD, tickwell, health, --local]
    interval: 20s
    timeout: 10s
    start_period: 30s

x-postgres: &postgres
  image: docker.io/library/postgres:17

services:
  secrets:
    <<: *postgres
    entrypoint: [sh, /make-secrets.sh, /secrets/db, postgres, /secrets/tickwell, "10001"]
    network_mode: none
    volumes:
      - ./make-secrets.sh:/make-secrets.sh:ro,z
      - db-secrets:/secrets/db
      - secrets:/secrets/tickwell

  db:
    <<: *postgres
    command:
      - postgres
      - --ssl=on
      - --ssl_cert_file=/etc/tickwell/db.crt
      - --ssl_key_file=/etc/tickwell/db.key
    environment:
      POSTGRES_USER: tickwell
      POSTGRES_PASSWORD_FILE: /etc/tickwell/database-password
    volumes: ["db:/var/lib/postgresql/data", "db-secrets:/etc/tickwell:ro"]
    shm_size: 256m
    restart: unless-stopped
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tickwell]
      interval: 2s
      start_period: 60s
    depends_on:
      secrets: {condition: service_completed_successfully}

  migrate:
    <<: *tickwell
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [migrate]
    restart: "no"
    depends_on:
      db: {condition: service_healthy}

  node-1:
    <<: *node
    hostname: node-1
    volumes: ["secrets:/etc/tickwell:ro", "node-1:/var/lib/tickwell"]

  node-2:
    <<: *node
    hostname: node-2
    volumes: ["secrets:/etc/tickwell:ro", "node-2:/var/lib/tickwell"]

  web:
    <<: *tickwell
    command: [web, --host, 0.0.0.0]
    volumes: ["secrets:/etc/tickwell:ro", "web:/var/lib/tickwell"]
    ports: ["127.0.0.1:${TICKWELL_PORT:-8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:8000"); c.request("GET", "/readyz"); exit(c.getresponse().status != 200)
      interval: 10s
      timeout: 5s
      start_period: 30s

volumes:
  db:
  db-secrets:
  secrets:
  node-1:
  node-2:
  web:
