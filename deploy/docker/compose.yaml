name: vitalgate
services:
  gateway:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    # A reload is `docker compose kill --signal HUP`. Docker takes any such signal for a stop:
    # `unless-stopped` would then stay down after a reboot, and with no stop signal named,
    # even `always` would stay down after a crash.
    restart: always
    stop_signal: SIGTERM
    # So that 127.0.0.1 is the host, for a broker there and for the live page.
    network_mode: host
    environment:
      RUNTIME_DIRECTORY: /run/vitalgate
    volumes:
      - ./config:/etc/vitalgate:ro
      - state:/var/lib/vitalgate
      # Half-filled windows must outlive the container, which a tmpfs of its own would not.
      - /dev/shm:/run/vitalgate
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      core: 0
    logging:
      driver: local
volumes:
  state:
