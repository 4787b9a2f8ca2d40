# From the repository's root: docker build -f deploy/operations/container/Dockerfile -t troupe:0.3.0 .

FROM debian:12-slim AS build
ARG TROUPE_TORCH=pypi
ARG TROUPE_CUDA=none
ENV TROUPE_CACHE=/opt/troupe
WORKDIR /src
COPY . .
RUN ./run --version && mkdir -p /opt/troupe build/lib && rm -rf /opt/troupe/libtorch-*/torch/include

FROM debian:12-slim
# Debian keeps only the newest version of a package, so a pin would break at its next security fix.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libcaf-core0.17 libcaf-io0.17 libfmt9 libhwy1 libssl3 libtomlplusplus3 libxxhash0 \
        ca-certificates python3 python3-venv rclone tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home troupe \
    && install -d -o troupe -g troupe /runs
# The program's rpath names this folder, so it cannot move.
COPY --from=build /opt/troupe /opt/troupe

# Further packages for Python environments, with spaces between them.
ARG TROUPE_PIP_PACKAGES=""
# The list is split into words on purpose, and `set -f` keeps an extra's brackets from being a pattern.
# hadolint ignore=SC2086
RUN set -f \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir "gymnasium>=1.0,<2" $TROUPE_PIP_PACKAGES
ENV TROUPE_PYTHON=/opt/venv/bin/python

COPY --from=build /src/build/bin/troupe /usr/local/bin/troupe
COPY --from=build /src/build/lib /usr/local/lib
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# A missing library fails the build, and not the first run. Python and libtorch are loaded only when used.
ARG TROUPE_TORCH=pypi
COPY --from=build /src/examples/gymnasium_cartpole_ppo.toml /usr/local/share/troupe/
RUN if [ "$TROUPE_TORCH" = none ]; then backend=fused; else backend=torch; fi \
    && troupe check /usr/local/share/troupe/gymnasium_cartpole_ppo.toml --set=model.backend="$backend" >/dev/null
# As process 1, troupe would not reap the helper that each replaced Python environment leaves behind.
ENTRYPOINT ["tini", "-s", "--", "troupe"]
CMD ["--help"]
