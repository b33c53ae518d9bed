# Two web instances and a worker behind nginx. docs/deployment.md has the steps.
name: signalbox

x-signalbox: &signalbox
  build: {context: .., dockerfile: deploy/Dockerfile}
  # Every variable in .env reaches Signalbox: credentials for `secret_env`, OTEL_ settings and the egress proxy too.
  env_file: [{path: .env, required: false}]
  environment:
    SIGNALBOX_URL: ${SIGNALBOX_URL:?the public https origin}
    SIGNALBOX_KEYS: ${SIGNALBOX_KEYS:?make one with openssl rand -hex 32}
    SIGNALBOX_METRICS_TOKEN: ${SIGNALBOX_METRICS_TOKEN:-}
    SIGNALBOX_PROXIES: "1"
    DATABASE_URL: postgres://signalbox:${POSTGRES_PASSWORD:?make one with openssl rand -hex 16}@postgres/signalbox
    REDIS_URL: redis://redis:6379/0
    EMAIL_URL: ${EMAIL_URL:?such as smtp+tls://user:password@host:587}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_started}
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # Time for running writes to finish.
  stop_grace_period: 60s

x-web: &web
  <<: *signalbox
  command: [serve, --host, 0.0.0.0, --server, uvicorn, --no-worker]
  healthcheck:
    # The empty handler keeps the check away from HTTP_PROXY.
    test:
      - CMD
      - python
      - -c
      - from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/readyz')
    interval: 10s

services:
  web1: *web
  web2: *web

  worker:
    <<: *signalbox
    command: [worker]

  migrate:
    <<: *signalbox
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  nginx:
    image: nginx:stable
    ports: ["443:443"]
    volumes:
      - ./nginx/site.conf:/etc/nginx/conf.d/default.conf:ro
      - ./nginx/proxy.conf:/etc/nginx/signalbox-proxy.conf:ro
      - ./tls:/etc/nginx/tls:ro
    depends_on:
      # nginx looks their addresses up once, so it restarts when they are replaced.
      web1: {condition: service_healthy, restart: true}
      web2: {condition: service_healthy, restart: true}
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: signalbox
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, signalbox]
      interval: 5s
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    restart: unless-stopped

volumes:
  postgres:
