name: vitalgate
services:
  gateway:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    restart: unless-stopped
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
