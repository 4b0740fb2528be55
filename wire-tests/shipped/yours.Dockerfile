# An image with a Python of its own, and none of Debian's.
FROM docker.io/library/debian:trixie-slim
COPY . /opt/python
ENV PATH=/opt/python/bin:$PATH
