# Builds one job. From the module's root:
#   docker build -f deploy/Dockerfile --build-arg JOB=./examples/ledger -t ledger .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG JOB=./examples/ledger
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/job "$JOB" && mkdir /out/state

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/job /job
COPY --from=build --chown=65532:65532 /out/state /state
USER 65532:65532
# In a container, loopback would hide the port from probes and peers.
ENV LOCKSTEP_STATE_DIR=/state LOCKSTEP_HTTP=0.0.0.0:8080 LOCKSTEP_LOG_FORMAT=json
EXPOSE 8080
ENTRYPOINT ["/job"]
