# A scheduler, two workers and an S3 store. See docs/clusters.md.
name: scalecat

x-keys: &keys
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key for the store}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the store}

x-node: &node
  image: scalecat
  pull_policy: never # the scheduler's service builds it. Several builds of one tag would collide
  user: ${OWNER:?set it to the user id that owns the certificates}
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: https://store:8333
    AWS_CA_BUNDLE: /certificates/ca.pem
    DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
    LISTEN: 0.0.0.0 # on Compose's own network; `ports` says what the host sees
    DASHBOARD: 0.0.0.0

services:
  scheduler:
    <<: *node
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: [scheduler]
    volumes:
      - ./certificates/ca.pem:/certificates/ca.pem:ro
      - ./certificates/scheduler.pem:/certificates/scheduler.pem:ro
      - ./certificates/scheduler.key:/certificates/scheduler.key:ro
    ports: ["127.0.0.1:8787:8787"]

  worker:
    <<: *node
    command: [worker, --memory-limit, 2GiB]
    volumes:
      - ./certificates/ca.pem:/certificates/ca.pem:ro
      - ./certificates/worker.pem:/certificates/worker.pem:ro
      - ./certificates/worker.key:/certificates/worker.key:ro
    deploy: { replicas: 2 }
    depends_on: [scheduler, store]
    restart: on-failure

  store:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, /start, store, /data]
    environment:
      <<: *keys
      CERTIFICATES: /certificates
      LISTEN: 0.0.0.0
    volumes:
      - ./start:/start:ro
      - ./certificates/store.pem:/certificates/store.pem:ro
      - ./certificates/store.key:/certificates/store.key:ro
      - store:/data
    ports: ["127.0.0.1:8333:8333"]

  client:
    <<: *node
    profiles: [client]
    entrypoint: [start, client]
    volumes:
      - ./certificates/ca.pem:/certificates/ca.pem:ro
      - ./certificates/client.pem:/certificates/client.pem:ro
      - ./certificates/client.key:/certificates/client.key:ro

volumes:
  store:
