# Two replicas behind nginx, with Redis, PostgreSQL, Prometheus and Grafana.
# No password has a default: docs/containers.md has the command that writes them to .env.
name: mcp-gateway

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # which rotates, as the default does not

x-gateway: &gateway
  <<: *service
  build: {context: ., target: runtimes}
  environment:
    GATEWAY_SECRET: ${GATEWAY_SECRET:?make .env as docs/containers.md shows}
    GATEWAY_REDIS_URL: redis://:${REDIS_PASSWORD:?make .env as docs/containers.md shows}@redis:6379
    GATEWAY_DATABASE_URL: postgres://gateway:${POSTGRES_PASSWORD:?make .env as docs/containers.md shows}@postgres:5432/gateway
    GATEWAY_PUBLIC_URL: ${GATEWAY_PUBLIC_URL:-http://127.0.0.1:8080}
  read_only: true
  cap_drop: [ALL]
  tmpfs: ["/tmp:exec,mode=1777"]
  stop_grace_period: 35s # shutdown.timeout, and 15 s for the steps after it
  networks: [front, stores, metrics]
  depends_on:
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}

services:
  gateway-1:
    <<: *gateway
    hostname: gateway-1
    volumes:
      - ./deploy/compose/gateway:/etc/mcp-gateway:ro
      - data-1:/var/lib/mcp-gateway
      - users:/var/lib/mcp-gateway/users
      - home-1:/home/nonroot

  gateway-2:
    <<: *gateway
    hostname: gateway-2
    volumes:
      - ./deploy/compose/gateway:/etc/mcp-gateway:ro
      - data-2:/var/lib/mcp-gateway
      - users:/var/lib/mcp-gateway/users
      - home-2:/home/nonroot

  balancer:
    <<: *service
    image: nginx:1.30-alpine
    entrypoint: [nginx, -e, stderr, -c, /etc/nginx/nginx.conf]
    user: "101:101"
    read_only: true
    cap_drop: [ALL]
    tmpfs: ["/tmp:mode=1777"]
    ulimits: {nofile: 65536}
    volumes: ["./deploy/compose/nginx.conf:/etc/nginx/nginx.conf:ro"]
    ports: ["${GATEWAY_ADDRESS:-127.0.0.1:8080}:8080"]
    networks: [front]
    depends_on: [gateway-1, gateway-2]

  redis:
    <<: *service
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 1m
    volumes: ["redis:/data"]
    networks: [stores]

  postgres:
    <<: *service
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, gateway] # by TCP: during its setup it answers on the socket alone
      interval: 5s
      start_period: 1m
    shm_size: 256m
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [stores]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    networks: [metrics]

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?make .env as docs/containers.md shows}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mcp-gateway.json
    volumes:
      - ./deploy/compose/grafana/datasources.yml:/etc/grafana/provisioning/datasources/mcp-gateway.yml:ro
      - ./deploy/compose/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/mcp-gateway.yml:ro
      - ./deploy/helm/files/dashboard.json:/etc/grafana/dashboards/mcp-gateway.json:ro
      - grafana:/var/lib/grafana
    ports: ["${GRAFANA_ADDRESS:-127.0.0.1:3000}:3000"]
    networks: [grafana, metrics]

# An internal network has no way out, and no port can be published on it.
networks:
  front:
  grafana:
  stores: {internal: true}
  metrics: {internal: true}

volumes:
  data-1:
  data-2:
  home-1:
  home-2:
  users:
  redis:
  postgres:
  prometheus:
  grafana:
