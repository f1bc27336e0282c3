FROM perl:5-slim
COPY runtime builder /
USER 65534:65534
ENTRYPOINT ["/runtime"]
