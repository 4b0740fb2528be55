# Adds cellrun to an image that has its own Python, 3.10 or later, as python3 on PATH.
# Name that image with `--build-arg YOURS=IMAGE`. It must be based on the same Debian release as
# cellrun:slim, from which cellrun is copied.
ARG YOURS=docker.io/library/python:3.13-slim-trixie
FROM $YOURS

RUN apt-get update && apt-get install -y --no-install-recommends \
        libevent-core-2.1-7t64 libjansson4 libllhttp9.2 libsodium23 libwslay1 libzmq5 \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m pip install --no-cache-dir ipython
# Login shells keep the PATH that they inherit, which Debian's /etc/profile would overwrite.
RUN sed -i '1i _inherited_path=$PATH' /etc/profile \
    && echo 'PATH=$_inherited_path _cellrun_has_logged_in=1' >/etc/profile.d/00-keep-path.sh
COPY --from=cellrun:slim /usr/local/lib/cellrun /usr/local/lib/cellrun
RUN rm /usr/local/lib/cellrun/venv && ln -s ../lib/cellrun/cellrun /usr/local/bin/cellrun

CMD ["cellrun", "serve", "--host", "0.0.0.0"]
