# Builds cellrun's images. Choose one with `docker build --target NAME`:
#   slim     Python with IPython, and Bash
#   default  also data science packages, JavaScript and TypeScript
#   full     also R and Java
#   gateway  `cellrun gateway`, whose sandboxes have what default has; compose.yaml runs it
# The base is Debian 13, because JavaScript cells need Node 20.

FROM docker.io/library/debian:trixie-slim AS slim-base
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        ca-certificates libevent-core-2.1-7t64 libjansson4 libllhttp9.2 libsodium23 \
        libwslay1 libzmq5 python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && useradd --create-home --uid 1000 --shell /bin/bash user \
    && install -d -o user -g user /opt/venv /opt/npm /opt/npm/bin /opt/npm/lib
# Login shells keep the PATH that they inherit. Debian's /etc/profile and ~/.profile would change it.
RUN sed -i '1i _inherited_path=$PATH' /etc/profile \
    && echo 'PATH=$_inherited_path _cellrun_has_logged_in=1' >/etc/profile.d/00-keep-path.sh \
    && echo 'if [ "${BASH-}" ]; then . ~/.bashrc; fi' >/home/user/.profile
ENV PATH=/opt/venv/bin:/home/user/.local/bin:/opt/npm/bin:/opt/venv/system:$PATH
ENV LANG=C.UTF-8 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/image.txt /opt/requirements.txt
# The venv belongs to `user`, so that cells can install packages into it. As in the gateway's
# sandboxes, cellrun_site.py makes `pip install --user` and `uv pip install --system` work, and gives
# matplotlib its font for Chinese, Japanese and Korean.
COPY gateway/templates/cellrun_site.py /opt/
USER user
RUN python3 -m venv --system-site-packages /opt/venv \
    && packages=$(echo /opt/venv/lib/python3*/site-packages) \
    && cp /opt/cellrun_site.py "$packages" && echo 'import cellrun_site' >"$packages/cellrun.pth" \
    && mkdir /opt/venv/system && ln -s /usr/bin/python3 /opt/venv/system/python3 \
    && pip install --constraint /opt/requirements.txt ipython pip
WORKDIR /home/user
ENV CELLRUN_HOST=0.0.0.0 CELLRUN_WORKSPACE=true
EXPOSE 49999 49983
HEALTHCHECK --interval=10s --start-period=10s CMD ["cellrun", "health"]
CMD ["cellrun", "serve"]

FROM slim-base AS build
USER root
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        cmake gcc libarchive-dev libc6-dev libevent-dev libexpat1-dev libjansson-dev libllhttp-dev \
        libseccomp-dev libsodium-dev libsqlite3-dev libssl-dev libzmq3-dev ninja-build npm \
        libwslay-dev pkg-config python3-dev zlib1g-dev
# Stage a standalone npm for the final images. Installing Debian's npm there would pull in hundreds
# of packages, and headers.
RUN npm install --global --prefix /staged-npm --no-audit --no-fund npm@10.9.4
COPY . /source
RUN cmake -S /source -B /build -G Ninja && cmake --build /build \
    && cmake --install /build --strip --prefix /staged \
    && ln -s /opt/venv /staged/lib/cellrun/venv \
    && mkdir -p /staged-gateway/lib/cellrun \
    && cd /staged/lib/cellrun \
    && mv cellrun-container cellrun-gateway cellrun-guest cellrun-manage cellrun-python-launcher \
        cellrun-storage cellrun-sudo /staged-gateway/lib/cellrun

FROM slim-base AS default-base
USER root
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        curl fonts-wqy-microhei git jq nodejs \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
RUN echo prefix=/opt/npm >/etc/npmrc
ENV NPM_CONFIG_GLOBALCONFIG=/etc/npmrc NODE_PATH=/opt/npm/lib/node_modules
USER user
# Importing pyplot builds matplotlib's font index, so that the index is part of the image.
RUN pip install --no-deps --requirement /opt/requirements.txt && python -c 'import matplotlib.pyplot'
ENV CELLRUN_PRELOAD=numpy,pandas,matplotlib.pyplot

FROM default-base AS full-base
USER root
ARG DEBIAN_FRONTEND=noninteractive
# The Java kernel, JJava, needs a full JDK because it runs on JShell.
RUN mkdir -p /usr/share/man/man1 \
    && apt-get update && apt-get install -y --no-install-recommends \
        default-jdk-headless r-cran-irkernel \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
USER user
RUN pip install jjava==1.0a8

FROM default-base AS gateway-base
USER root
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends \
        bubblewrap libarchive13t64 libevent-openssl-2.1-7t64 libseccomp2 libsqlite3-0 openssl \
        patchelf runc skopeo slirp4netns \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && install -d -m 700 -o user -g user /var/lib/cellrun /var/lib/cellrun-keys
USER user
COPY packaging/gateway/entrypoint.bash /opt/gateway-entrypoint
# `cellrun health` reads CELLRUN_PORT too. The state is in a subdirectory of the volume, because the
# gateway must own its state directory, and root owns the top of a Kubernetes volume.
ENV CELLRUN_PORT=3000 CELLRUN_STATE_DIR=/var/lib/cellrun/state
# The key of stored secrets has a volume of its own, so that a copy of the state does not include it.
ENV CELLRUN_SECRETS_KEY_FILE=/var/lib/cellrun-keys/secrets.key
VOLUME /var/lib/cellrun /var/lib/cellrun-keys
EXPOSE 3000
HEALTHCHECK --interval=10s --start-period=60s CMD ["cellrun", "health"]
ENTRYPOINT ["/opt/gateway-entrypoint"]
CMD []

# Each final image adds cellrun as its last layer, so that a change to cellrun rebuilds no other
# layer.

FROM slim-base AS slim
COPY --from=build /staged /usr/local

FROM full-base AS full
COPY --from=build /staged-npm /staged /usr/local/

FROM gateway-base AS gateway
COPY --from=build /staged-npm /staged /staged-gateway /usr/local/

FROM default-base AS default
COPY --from=build /staged-npm /staged /usr/local/
