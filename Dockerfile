ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# The C library and the system's CAs, and no shell.
ARG RUN_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM $BUILD_IMAGE AS build
ARG PROFILE=release
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
COPY src src
COPY config/demo config/demo
RUN cargo install --locked --path . --profile "$PROFILE" --root /installed

FROM $RUN_IMAGE
COPY --from=build /installed/bin/specgate /usr/local/bin/specgate
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/specgate"]
# With no arguments, the demo.
CMD ["serve", "--listen", "0.0.0.0:8080", "--auth", "none"]
