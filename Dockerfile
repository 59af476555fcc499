ARG BUILDER_IMAGE=golang:1.27
FROM ${BUILDER_IMAGE} AS build
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X github.com/crd-lifeguard/crd-lifeguard/internal/version.linked=${VERSION}" \
    -o /out/ ./cmd/...

FROM scratch
COPY --from=build /out/ /
ENV PATH=/
USER 65532:65532
ENTRYPOINT ["/crd-lifeguard"]
