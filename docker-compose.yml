# Afternote on one machine. docs/operations.md says what goes in .env.
name: afternote

x-afternote: &afternote
  build: { context: ., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  env_file: [{ path: .env, required: false }]
  networks: [default, private]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }  # which rotates
  volumes:
    - library:/var/lib/afternote
    - ./deploy/config:/etc/afternote:ro

x-settings: &settings
  AFTERNOTE_REDIS_URL: "redis://:${REDIS_PASSWORD:?put one in .env, from openssl rand -hex 24}@redis:6379/0"
  AFTERNOTE_OPENSEARCH_URL: http://opensearch:9200

services:
  worker:
    <<: *afternote
    command: [worker]
    environment: *settings
    stop_grace_period: 40s
    depends_on:
      redis: { condition: service_healthy }
      opensearch: { condition: service_healthy }
    healthcheck:
      test: [CMD, afternote, status, --worker]
      interval: 30s
      timeout: 20s
      start_period: 2m

  server:
    <<: *afternote
    command: [serve]
    environment:
      <<: *settings
      AFTERNOTE_HTTP_HOST: 0.0.0.0
      AFTERNOTE_MLLP_HOST: 0.0.0.0
    # A stop takes seconds, unless it must wait for Redis to store messages that their sender will not resend.
    stop_grace_period: 10m
    ports: ["127.0.0.1:2575:2575", "127.0.0.1:8575:8575"]
    depends_on:
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8575/health/ready')"]
      interval: 15s
      timeout: 15s
      start_period: 30s

  redis:
    image: redis:8.2
    restart: unless-stopped
    command: [sh, -c, 'exec docker-entrypoint.sh redis-server /etc/redis.conf --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put one in .env, from openssl rand -hex 24}
    networks: [private]
    volumes:
      - redis:/data
      - ./deploy/redis.conf:/etc/redis.conf:ro
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 5m

  # It has no login, since the image's own set-up uses certificates whose keys are public. So it has no port either.
  opensearch:
    image: opensearchproject/opensearch:3.5.0
    restart: unless-stopped
    environment:
      discovery.type: single-node
      # Query insights would keep our queries, which hold words from notes.
      search.insights.top_queries.latency.enabled: "false"
      search.insights.top_queries.cpu.enabled: "false"
      search.insights.top_queries.memory.enabled: "false"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      DISABLE_SECURITY_PLUGIN: "true"
      OPENSEARCH_JAVA_OPTS: -Xms512m -Xmx512m
    networks: [private]
    volumes:
      - opensearch:/usr/share/opensearch/data
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 10s
      start_period: 2m

  # A FHIR server for trials, with no login and no lasting storage: AFTERNOTE_FHIR_URL=http://hapi:8080/fhir
  hapi:
    profiles: [hapi]
    image: hapiproject/hapi:v7.6.0
    environment:
      hapi.fhir.fhir_version: R4
      hapi.fhir.client_id_strategy: ANY
      hapi.fhir.reuse_cached_search_results_millis: "-1"
      hapi.fhir.subscription.resthook_enabled: "true"
    ports: ["127.0.0.1:8080:8080"]

  prometheus:
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro

networks:
  private: { internal: true }

volumes:
  library:
  opensearch:
  prometheus:
  redis:
