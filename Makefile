# Every target installs what it needs. The lab needs root, so those that use it call sudo if need be.

# pacific builds go-ceph against any librbd from Ceph 16 on. The next two keep cgo out of the standard
# library, so that the static programs and keelsond share one build cache. grpcnotrace drops keelsond's only
# use of text/template, which would make the linker keep every exported method: 28 MB.
TAGS    := pacific,netgo,osusergo,grpcnotrace
VERSION ?= dev
NODES   ?= 3
VMS     ?= 0
SITES   ?= 1
PART    ?= $(basename $(notdir $(wildcard test/e2e/parts/*.txt)))

# The Ceph driver, CSI, and the controllers with the packages that they share.
COVERED   := ./drivers/ceph/... ./internal/csi/... ./internal/controller/... \
  $(addprefix ./internal/,backup/... datastatus identity index inuse owned systems topology watch workload)
HISTORIES ?= 10000

# What the lab's virtual machines need on the host.
VM_PACKAGES := qemu-system-x86 kmod cpio

# What dist packs beside the programs for this machine: images, their architectures, and the CLI's other platforms.
IMAGES        ?= keelson
ARCHITECTURES ?= amd64 arm64
PLATFORMS     ?= linux-arm64 darwin-arm64

GO      := $(CURDIR)/hack/go.sh
ARCH    := $(patsubst x86_64,amd64,$(patsubst aarch64,arm64,$(shell uname -m)))
# The CLI keeps Keelson's pods to the nodes of this architecture. It is empty for an image that has several.
ONLY_ON  = $(ARCH)
LDFLAGS  = -s -w $(addprefix -X keelson.dev/keelson/internal/version.,Version=$(VERSION) Architecture=$(ONLY_ON))
# With GOGC the compiler takes more memory and less time.
BUILD    = env GOGC=400 $(GO) build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o bin/
ROOT    := $(CURDIR)/hack/as-root.sh
ON_LAB  := $(GO) test -exec $(ROOT) -count=1 -p 1 -v -tags $(TAGS),lab

TOOLS          := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keelson/tools
CONTROLLER_GEN := $(TOOLS)/sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0/tool
GOLANGCI_LINT  := $(TOOLS)/github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0/tool

.PHONY: build programs dist push demo lab test driver-test unit e2e chaos bench generate generated-check lint vet packages
.NOTPARALLEL:

# What goes into Keelson's image.
programs:
	$(BUILD) ./cmd/keelsond
	CGO_ENABLED=0 $(BUILD) ./cmd/keelson-helper

build: packages programs
	CGO_ENABLED=0 $(BUILD) ./cmd/keelson ./cmd/keelson-lab
	ln -sf keelson bin/kubectl-keelson
	ln -sf keelson bin/kubectl_complete-keelson

dist: ONLY_ON = $(if $(word 2,$(ARCHITECTURES)),,$(ARCHITECTURES))
dist: build
	for other in $(filter-out $(ARCH),$(ARCHITECTURES)); do \
	  hack/cross.sh $$other $(BUILD)linux-$$other/ ./cmd/keelsond && \
	  CGO_ENABLED=0 GOARCH=$$other $(BUILD)linux-$$other/ ./cmd/keelson-helper || exit; \
	done
	for platform in $(PLATFORMS); do \
	  CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} $(BUILD)$$platform/ ./cmd/keelson || exit; \
	done
	hack/dist.sh '$(VERSION)' '$(IMAGES)' '$(ARCHITECTURES)' '$(PLATFORMS)'

push: build
	$(if $(REGISTRY),,$(error Say where to, as in: make push REGISTRY=registry.example.com/storage))
	$(ROOT) rm -rf bin/images
	$(ROOT) bin/keelson-lab export bin/images $(IMAGES)
	bin/keelson push --from bin/images '$(REGISTRY)'

# Building images mostly waits for the network and the disk, so the programs are compiled meanwhile.
lab: packages
	@[ '$(VMS)' = 0 ] || hack/packages.sh $(VM_PACKAGES)
	CGO_ENABLED=0 $(BUILD) ./cmd/keelson-lab
	$(MAKE) build & compiling=$$!; $(ROOT) bin/keelson-lab images $(SELECTION); built=$$?; wait $$compiling && exit $$built
	$(ROOT) bin/keelson-lab up $(SELECTION) --nodes $(NODES) --vms $(VMS) --sites $(SITES) $(if $(KERNEL),--kernel $(KERNEL))
	for site in $(wordlist 1,$(SITES),a b); do \
	  $(ROOT) bin/keelson install --kubeconfig "$$($(ROOT) bin/keelson-lab --site $$site kubeconfig)" || exit; \
	done

demo: SELECTION = --ceph-only
demo: lab
	$(ROOT) hack/demo.sh

unit: packages
	@hack/packages.sh rsync cryptsetup-bin
	$(GO) test -tags $(TAGS) ./...

# Unit tests, tests against a real API server and a simulated and a small real Ceph, the core scenarios on the lab,
# one on a virtual machine, and the upgrade from the latest release. Scenarios mostly wait, so two labs run at a time.
# The controllers' tests take longest, so they start first.
test: build
	@hack/packages.sh git rsync cryptsetup-bin $(VM_PACKAGES)
	$(ROOT) bin/keelson-lab images
	RAPID_SEED=1 $(GO) test -exec $(ROOT) -tags $(TAGS),apiserver -timeout 20m -coverprofile bin/coverage.out \
	  -coverpkg "$$(echo $(COVERED) | tr ' ' ,)" ./internal/controller ./...
	$(ON_LAB) -timeout 20m ./internal/agent/disks/... ./driver/... ./test/lab
	$(ON_LAB) -timeout 20m -p 2 -exec $(CURDIR)/hack/own-lab.sh ./test/core ./test/vm ./test/release ./test/faults
	@hack/coverage.sh 80 bin/coverage.out

# The drivers' suite, on the example in examples/driver.
driver-test: build
	$(ON_LAB) -timeout 20m ./test/driver

# Every part, or those in PART, or the scenarios that match RUN. A part that fails does not stop the next.
e2e: build
	@hack/packages.sh $(VM_PACKAGES) rclone
ifdef RUN
	$(ON_LAB) -timeout 8h -run '$(RUN)' ./test/e2e
else
	@failed=; for part in $(PART); do \
	  scenarios=$$(paste -s -d '|' test/e2e/parts/$$part.txt) || exit; \
	  $(ON_LAB) -timeout 1h -run "^($$scenarios)$$" ./test/e2e || failed="$$failed $$part"; \
	done; [ -z "$$failed" ] || { echo "These parts failed:$$failed" >&2; exit 1; }
endif

chaos: build
	RAPID_CHECKS=5000 $(GO) test -count=1 -timeout 1h -tags $(TAGS) $(if $(RUN),-run '$(RUN)') \
	  $$(grep -rl --include '*_test.go' pgregory.net/rapid . | xargs dirname | sort -u)
	$(GO) test -count=1 -timeout 2h -v -tags $(TAGS) ./drivers/ceph/internal/histories \
	  -run '$(or $(RUN),TestHistories$$)' -histories $(HISTORIES) $(if $(SEED),-seed $(SEED))
	@hack/packages.sh $(VM_PACKAGES)
	$(ON_LAB) -timeout 12h $(if $(RUN),-run '$(RUN)') ./test/chaos $(if $(SEED),-seed $(SEED)) $(if $(FAULTS),-faults $(FAULTS)) \
	  $(if $(FROM),-from $(FROM)) $(if $(FOR),-for $(FOR))

bench: build
	@hack/packages.sh fio $(VM_PACKAGES)
	$(ON_LAB) -timeout 3h $(if $(RUN),-run '$(RUN)') ./test/bench
	$(ON_LAB),apiserver -timeout 1h $(if $(RUN),-run '$(RUN)') ./drivers/ceph/internal/scale -nodes 50,500 -unrelated 10000
	$(ON_LAB),apiserver -timeout 1h -run '$(or $(RUN),TestManyVolumes)' ./internal/controller -volumes 500,5000

generate: $(CONTROLLER_GEN)
	hack/generate.sh $(CONTROLLER_GEN)

generated-check: $(CONTROLLER_GEN)
	@sums() { find api internal/csi/snapshotcrds docs/api.md -type f | sort | xargs sha256sum; }; before=$$(sums); \
	hack/generate.sh $(CONTROLLER_GEN) && { [ "$$before" = "$$(sums)" ] || { echo "Generated files were out of date; commit what make generate writes." >&2; exit 1; }; }

vet: packages
	$(GO) build -tags $(TAGS) ./...
	$(GO) vet -tags $(TAGS),apiserver,lab ./...
	$(GO) -C examples/driver vet -tags $(TAGS) ./...
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(GO) build -tags $(TAGS) -o /dev/null ./cmd/keelson

lint: packages $(GOLANGCI_LINT)
	@hack/packages.sh shellcheck
	find . -name '*.sh' -not -path './bin/*' -not -path './dist/*' -exec shellcheck .ci/run {} +
	PATH="$$($(GO) env GOROOT)/bin:$$PATH" $(GOLANGCI_LINT) run
	cd examples/driver && PATH="$$($(GO) env GOROOT)/bin:$$PATH" $(GOLANGCI_LINT) run

packages:
	@hack/packages.sh

$(TOOLS)/%/tool:
	GOBIN=$(@D) $(GO) install -tags $(TAGS) $*
	mv $(@D)/$(notdir $(firstword $(subst @, ,$*))) $@
