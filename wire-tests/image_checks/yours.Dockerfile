# Stands in for a user's existing image: it has its own Python, and Debian's is not installed.
FROM docker.io/library/debian:trixie-slim
COPY . /opt/python
ENV PATH=/opt/python/bin:$PATH
