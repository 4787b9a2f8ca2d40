# From the repository's root: docker build -f deploy/operations/container/Dockerfile -t troupe:0.1.0 .

FROM debian:12-slim AS build
ARG TROUPE_TORCH=pypi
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
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group troupe \
    && install -d -o troupe -g troupe /runs
# The program's rpath names this folder, so it cannot move.
COPY --from=build /opt/troupe /opt/troupe
COPY --from=build /src/build/bin/troupe /usr/local/bin/troupe
COPY --from=build /src/build/lib /usr/local/lib
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# A missing library fails the build, and not the first run.
RUN troupe --version
ENTRYPOINT ["troupe"]
CMD ["--help"]
