# octdx on one host. docs/how-to/deploy-with-compose.md has the steps.
name: octdx

x-octdx: &octdx
  image: octdx
  pull_policy: never # an image of that name in a registry is not ours
  env_file: services.env
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-keys: &keys
  AWS_ACCESS_KEY_ID: octdx
  AWS_SECRET_ACCESS_KEY: ${OCTDX_STORE_PASSWORD:?set it in deploy/.env}

x-store: &store
  <<: *keys
  AWS_ENDPOINT_URL: http://store:8333
  AWS_DEFAULT_REGION: us-east-1

x-patience: &patience { interval: 10s, timeout: 10s, retries: 30 }

services:
  database:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: &database-password ${OCTDX_DATABASE_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]

  prefect:
    <<: *octdx
    # Only this service builds the image: Compose builds in parallel, and builds of one name can collide.
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: &login octdx:${OCTDX_PREFECT_PASSWORD:?set it in deploy/.env}
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: database
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: *database-password
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/octdx/ui
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/octdx/.prefect"]
    networks: [default, database]
    depends_on:
      database: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]

  worker:
    <<: *octdx
    command: prefect worker start --pool octdx --type process
    environment:
      <<: *store
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: *login
      DASK_SCHEDULER_ADDRESS: tcp://dask-scheduler:8786
      OCTDX_PROGRAMME: ${OCTDX_PROGRAMME:-s3://octdx/programme.toml}
      OCTDX_CRON: ${OCTDX_CRON:-}
      OCTDX_TIMEZONE: ${OCTDX_TIMEZONE:-}
    networks: [default, dask]
    depends_on:
      prefect: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }
      dask-worker: { condition: service_started }

  dask-scheduler:
    <<: *octdx
    command: dask scheduler --host dask-scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    networks: [dask]

  dask-worker:
    <<: *octdx
    command: dask worker tcp://dask-scheduler:8786 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *store
    scale: ${OCTDX_WORKERS:-2}
    networks: [dask]
    depends_on: [dask-scheduler]

  # Only S3 leaves the container: SeaweedFS's other ports serve objects without a password.
  store:
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    restart: unless-stopped
    entrypoint: weed # the image's own would reserve a gigabyte for each volume
    command: >-
      -logtostderr=true server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0 -s3.iam=false
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["store:/data"]
    networks: [default, dask]
    healthcheck:
      <<: *patience
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    <<: *octdx
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('octdx', exist_ok=True)"]
    environment: *store
    restart: on-failure
    depends_on:
      store: { condition: service_healthy }

# Dask has no password, so its network is closed to other hosts.
networks:
  database: { internal: true }
  dask: { internal: true }

volumes:
  database:
  prefect:
  store:
