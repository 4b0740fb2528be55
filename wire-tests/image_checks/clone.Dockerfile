# A new user's first run: clones the repository on plain Debian, and builds it with scripts/run.
FROM docker.io/library/debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends git sudo \
    && useradd --create-home dev && echo 'dev ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/dev
COPY cellrun.bundle /tmp/
RUN git clone --bare /tmp/cellrun.bundle /srv/cellrun.git && chown -R dev /srv/cellrun.git
USER dev
WORKDIR /home/dev
RUN git clone file:///srv/cellrun.git && cellrun/scripts/run --version
CMD ["cellrun/scripts/run"]
