# A fleet on one machine. docs/how-to/run-a-fleet.md explains it.
name: hostwise

x-hostwise: &hostwise
  build: {context: .., dockerfile: compose/Dockerfile}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["./app:/app:ro", "output:/data"]
  working_dir: /app
  depends_on:
    redis: {condition: service_healthy}
    rabbitmq: {condition: service_healthy, required: false}

x-environment: &environment
  HOSTWISE_REDIS: redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD}@redis:6379/0
  # Empty, which means Redis, unless RabbitMQ has a password.
  HOSTWISE_BROKER: ${RABBITMQ_PASSWORD:+amqp://hostwise:${RABBITMQ_PASSWORD}@rabbitmq:5672/}
  HOSTWISE_OUT: /data

services:
  redis:
    image: redis:7.4-alpine
    command:
      - redis-server
      - --port
      - "6379"
      - --bind
      - 0.0.0.0
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --appendfsync
      - everysec
      - --save
      - ""
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    volumes: ["state:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, "redis-cli -h 127.0.0.1 -p 6379 ping | grep -q PONG"]
      interval: 5s
      start_period: 2m

  worker:
    <<: *hostwise
    command: [hostwise, worker, --autoscale, "1000,2"]
    environment: *environment
    deploy:
      replicas: ${WORKERS:-2}
    # Longer than http.deadline, so that the requests in flight can finish.
    stop_grace_period: 150s
    healthcheck:
      test: [CMD, hostwise, doctor, --this-machine]
      interval: 30s
      start_period: 30s

  render:
    <<: *hostwise
    profiles: [browser]
    build:
      context: ..
      dockerfile: compose/Dockerfile
      args: {EXTRAS: "s3,browser", PACKAGES: chromium}
    command: [hostwise, worker, --stage, render]
    environment: *environment
    shm_size: 1g
    # Docker's seccomp profile lets Chromium's sandbox make its namespaces only with these.
    cap_add: [SYS_ADMIN, SYS_CHROOT]
    stop_grace_period: 150s
    healthcheck:
      test: [CMD, hostwise, doctor, --this-machine]
      interval: 30s
      start_period: 30s

  flower:
    <<: *hostwise
    command: [hostwise, flower, --address, 0.0.0.0, --port, "5555"]
    environment:
      <<: *environment
      HOSTWISE_FLOWER__AUTH: ${FLOWER_USER:-admin}:${FLOWER_PASSWORD:?set FLOWER_PASSWORD}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck', timeout=5)"]
      interval: 15s
      start_period: 30s

  rabbitmq:
    profiles: [rabbitmq]
    image: rabbitmq:4.2-alpine
    hostname: rabbitmq # its data is filed under its node name
    user: rabbitmq
    # Checked here because ${...:?} would demand the password of those who do not use this profile.
    command: [sh, -c, ': "$${RABBITMQ_DEFAULT_PASS:?set RABBITMQ_PASSWORD}"; exec rabbitmq-server']
    environment:
      RABBITMQ_DEFAULT_USER: hostwise
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-}
    volumes: ["broker:/var/lib/rabbitmq"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_running]
      interval: 15s
      start_period: 1m

volumes:
  state:
  output:
  broker:
