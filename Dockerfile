FROM rust:1.95-bookworm AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock build.rs ./
COPY src src
COPY config/demo config/demo
RUN cargo build --release --locked

# The C library and the system's CAs, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /build/target/release/specgate /usr/local/bin/specgate
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/specgate"]
# With no arguments, the demo.
CMD ["serve", "--listen", "0.0.0.0:8080", "--auth", "none"]
