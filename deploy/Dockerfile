# From the repository's root: docker build --file deploy/Dockerfile --tag swiftwater .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path pipelines --features drivers --root /built

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /built/bin/swiftwater /usr/local/bin/swiftwater
USER 65534:65534
# With no shell in between, SIGTERM reaches the program, which stops with a last checkpoint.
ENTRYPOINT ["swiftwater"]
