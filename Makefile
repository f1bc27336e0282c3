.PHONY: test lint bench

# What a target needs and the machine lacks goes to a folder outside the checkout; see .ci/with.
test:
	.ci/with interpreters .ci/with servers go test -race -count=1 -parallel 4 -timeout 20m ./...
	.ci/with interpreters .ci/with servers go test -race -count=1 -parallel 4 -timeout 20m ./test/e2e -args -second-gateway

lint:
	.ci/with linters .ci/lint

bench:
	dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	go build -o "$$dir" ./cmd/kaon ./test/bench && \
	.ci/with interpreters "$$dir/bench" -kaon "$$dir/kaon" $(BENCH)
