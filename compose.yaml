# Runs the gateway in a container: `docker compose up --detach --wait`.
# docs/deployment.md has the commands for clients, and says what each privilege is for.
name: cellrun

services:
  gateway:
    image: cellrun:gateway
    pull_policy: build # never a stranger's image of this name
    build: { context: ., target: gateway }
    restart: unless-stopped
    stop_grace_period: 2m # for pausing the sandboxes that have auto-pause
    ports:
      # The port has the same number on both sides, because previews' addresses include it.
      - 127.0.0.1:${CELLRUN_PORT:-3000}:${CELLRUN_PORT:-3000}
    environment:
      CELLRUN_PORT: ${CELLRUN_PORT:-3000}
      CELLRUN_API_KEY: ${CELLRUN_API_KEY:-} # if empty, the container makes a key and keeps it
    volumes:
      - state:/var/lib/cellrun
      - keys:/var/lib/cellrun-keys

    # All sandboxes share these limits, since the container can make no cgroup for each.
    mem_limit: 8g
    pids_limit: 4096

    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      # The default seccomp and AppArmor profiles forbid the namespaces and mounts of a sandbox.
      - seccomp=packaging/gateway/seccomp.json
      - apparmor=${CELLRUN_APPARMOR_PROFILE:-unconfined}
      # Linux mounts a sandbox's /proc only if no part of the container's /proc is covered.
      - systempaths=unconfined
    devices:
      - /dev/net/tun # without it, sandboxes have no network

volumes:
  state:
  keys:
