# Two targets: minimal, the default, and runtimes, which adds npx and uvx for stdio servers.

FROM --platform=$BUILDPLATFORM golang:1.27-trixie AS build
ARG TARGETOS TARGETARCH
# Unpacked and not installed, so that it can be for another architecture.
RUN dpkg --add-architecture "$TARGETARCH" && apt-get update \
 && cd /tmp && apt-get download "tini:$TARGETARCH" && dpkg --extract tini_*.deb /tini
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -tags grpcnotrace \
    -ldflags "-s -w -X github.com/mcpgateway/mcp-gateway/internal/wire.version=$VERSION" -o /gateway ./cmd/gateway
# Linux hides the environment and memory of a program that its user may run but not read.
# That keeps the secret in tini's environment from child processes, which have the same user.
ARG PROGRAM_MODE=0711
RUN install -D -m "$PROGRAM_MODE" /gateway /out/bin/gateway \
 && install -m "$PROGRAM_MODE" /tini/usr/bin/tini-static /out/bin/tini \
 && install -d -m 0700 /out/lib/mcp-gateway /out/lib/mcp-gateway/users

FROM node:26-trixie-slim AS runtimes
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates git python3 \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 nonroot && useradd --uid 65532 --gid 65532 --create-home nonroot
COPY --from=ghcr.io/astral-sh/uv:0.9.26 /uv /uvx /usr/local/bin/
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/lib/ /var/lib/
USER 65532:65532
ENV HOME=/home/nonroot XDG_STATE_HOME=/var/lib GATEWAY_CONFIG=/etc/mcp-gateway/gateway.yaml
VOLUME /var/lib/mcp-gateway
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=1m CMD ["gateway", "probe"]
ENTRYPOINT ["tini", "-s", "--", "gateway"]
CMD ["serve", "--listen", "0.0.0.0:8080"]

FROM gcr.io/distroless/static-debian13:nonroot AS minimal
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/lib/ /var/lib/
USER 65532:65532
ENV HOME=/home/nonroot XDG_STATE_HOME=/var/lib GATEWAY_CONFIG=/etc/mcp-gateway/gateway.yaml
VOLUME /var/lib/mcp-gateway
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=1m CMD ["gateway", "probe"]
ENTRYPOINT ["tini", "-s", "--", "gateway"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
