# Installs the .deb on plain Debian, to check that the package declares all that it needs.
FROM docker.io/library/debian:bookworm-slim
COPY *.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/cellrun_*.deb
CMD ["cellrun", "serve"]
